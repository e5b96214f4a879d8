#pragma once

// Attention in float32, as formulas. They define its arithmetic: every sum is one chain of fused
// multiply-adds in ascending order, over the keys that a query may see. So a query's result does
// not depend on the length of its sequence. No score is stored: the backward pass computes them
// again.

#include <bit>
#include <cmath>

#include "backend/attention_arrays.hpp"

namespace ganglion {

/// e^x for x <= 0, in float32 operations alone, to within about one unit in the last place. Below
/// e^-70 it is 0, which keeps subnormal numbers out of the sums.
GANGLION_EVERYWHERE inline float softmax_exp(float x) {
    constexpr float rounder = 0x1.8p23F;  // adding it leaves the nearest integer in the low bits
    const float shifted = std::fma(x, 0x1.715476p0F, rounder);
    const float k = shifted - rounder;
    const float r = std::fma(k, 0x1.05c61p-29F, std::fma(k, -0x1.62e43p-1F, x));
    float series = std::fma(r, 1.0F / 5040, 1.0F / 720);
    series = std::fma(r, std::fma(r, series, 1.0F / 120), 1.0F / 24);
    series = std::fma(r, std::fma(r, series, 1.0F / 6), 0.5F);
    series = std::fma(r, std::fma(r, series, 1.0F), 1.0F);
    const float result =
        series * std::bit_cast<float>((std::bit_cast<std::uint32_t>(shifted) + 127) << 23U);
    return x < -70 ? 0.0F : result;
}

struct AttentionArrays : AttentionArraysOf<float> {
    GANGLION_EVERYWHERE Range keys_seen(Index token) const {
        return seen_by(sequences[token], token - sequences[token].first_token);
    }

    /// `a` is a column of a tensor of tokens, and `b` one of keys or values.
    GANGLION_EVERYWHERE float dot(const float* a, const float* b) const {
        float sum = 0;
        for (Index f = 0; f < size; ++f) sum = std::fma(a[f * tokens()], b[f * key_stride], sum);
        return sum + 0.0F;
    }
    GANGLION_EVERYWHERE float score(Index head, Index token, Index key) const {
        return dot(qkv + queries_at(head) + token, keys_of(head, sequences[token]) + key) * scale;
    }

    // These three work on a column of a tensor of tokens.
    GANGLION_EVERYWHERE void clear(float* sums) const {
        for (Index f = 0; f < size; ++f) sums[f * tokens()] = 0;
    }
    GANGLION_EVERYWHERE void add_multiple(float* sums, float factor, const float* column,
                                          Index stride) const {
        for (Index f = 0; f < size; ++f)
            sums[f * tokens()] = std::fma(factor, column[f * stride], sums[f * tokens()]);
    }
    GANGLION_EVERYWHERE void finish(float* sums, float factor) const {
        for (Index f = 0; f < size; ++f) sums[f * tokens()] = (sums[f * tokens()] + 0.0F) * factor;
    }
};

struct AttentionForward : AttentionArrays {
    GANGLION_EVERYWHERE void operator()(Index head, Index token) const {
        const Range seen = keys_seen(token);
        float top = -INFINITY;
        for (Index key = seen.begin; key < seen.end; ++key) {
            const float each = score(head, token, key);
            top = each > top ? each : top;
        }
        float* const sums = output + head * size * tokens() + token;
        float total = 0;
        clear(sums);
        for (Index key = seen.begin; key < seen.end; ++key) {
            const float weight = softmax_exp(score(head, token, key) - top);
            total += weight;
            add_multiple(sums, dropout.apply(weight, head, token, key),
                         values_of(head, sequences[token]) + key, key_stride);
        }
        largest[head * tokens() + token] = top;
        finish(sums, inverse[head * tokens() + token] = 1 / total);
    }

    static constexpr const char* name = "attention_forward";
    void operands(const auto& visit) {
        visit.reads(qkv, keys, sequences, dropout.step).writes(output, largest, inverse);
    }
};

struct AttentionBackward : AttentionArrays {
    In delta;      ///< laid out as `output`
    Out gradient;  ///< laid out as `qkv`
    Out means;     ///< [head][tokens]: the weighted mean of the gradients of a query's weights

    GANGLION_EVERYWHERE float weight(Index head, Index token, Index key) const {
        const Index query = head * tokens() + token;
        return softmax_exp(score(head, token, key) - largest[query]) * inverse[query];
    }
    /// The gradient of a score from before its scaling, given its weight.
    GANGLION_EVERYWHERE float slope(Index head, Index token, Index key, float its_weight) const {
        const float direct =
            dot(delta + head * size * tokens() + token, values_of(head, sequences[token]) + key);
        return its_weight *
               (dropout.apply(direct, head, token, key) - means[head * tokens() + token]) * scale;
    }

    static constexpr const char* name = "attention_backward";
    void operands(const auto& visit) {
        visit.reads(qkv, keys, sequences, output, largest, inverse, delta, dropout.step)
            .writes(gradient, means);
    }
};

/// Fills `means`, and the gradient of the queries.
struct QueryGradient : AttentionBackward {
    GANGLION_EVERYWHERE void operator()(Index head, Index token) const {
        const Index first = head * size * tokens() + token;
        float mean = 0;
        for (Index f = 0; f < size; ++f)
            mean = std::fma(delta[first + f * tokens()], output[first + f * tokens()], mean);
        means[head * tokens() + token] = mean;
        float* const sums = gradient + queries_at(head) + token;
        clear(sums);
        const Range seen = keys_seen(token);
        for (Index key = seen.begin; key < seen.end; ++key) {
            add_multiple(sums, slope(head, token, key, weight(head, token, key)),
                         keys_of(head, sequences[token]) + key, key_stride);
        }
        finish(sums, 1);
    }
};

/// The gradients of a key and its value, as sums over the group's heads and then the queries.
struct KeyGradient : AttentionBackward {
    GANGLION_EVERYWHERE void operator()(Index group, Index key_token) const {
        const Sequence own = sequences[key_token];
        const Index key = key_token - own.first_token;
        const Range queries = seeing(own, {key, key + 1}).shifted(own.first_token);
        float* const key_sums = gradient + keys_at(group) + key_token;
        float* const value_sums = key_sums + size * tokens();
        clear(key_sums);
        clear(value_sums);
        for (Index head = group * group_heads; head < (group + 1) * group_heads; ++head) {
            for (Index token = queries.begin; token < queries.end; ++token) {
                const float its_weight = weight(head, token, key);
                add_multiple(key_sums, slope(head, token, key, its_weight),
                             qkv + queries_at(head) + token, tokens());
                add_multiple(value_sums, dropout.apply(its_weight, head, token, key),
                             delta + head * size * tokens() + token, tokens());
            }
        }
        finish(key_sums, 1);
        finish(value_sums, 1);
    }
};

}  // namespace ganglion
