#pragma once

// Attention in bfloat16. Its tasks are here, with the float32 steps between its products, which all
// back ends share. rounded_attention_loops.hpp puts them together, and so defines the arithmetic.

#include <cmath>

#include "backend/attention_arrays.hpp"
#include "backend/bfloat16.hpp"

namespace ganglion {

/// A query takes its keys in blocks of this many, counted from the first position.
constexpr int key_block = 64;

/// A query's ceiling before its first key. It is finite, so that a block of keys that all lie
/// before the query's window changes nothing.
constexpr float lowest_ceiling = -0x1p127F;

/// 2^x for x up to about 0, within 1.1e-4, which is far less than the rounding to bfloat16 that
/// follows. It is exact for a whole number. Below 2^-60 it is 0, which keeps subnormal numbers out
/// of the sums.
GANGLION_EVERYWHERE inline float rough_power_of_two(float x) {
    constexpr float rounder = 0x1.8p23F;  // adding it leaves the nearest integer in the low bits
    const float shifted = x + rounder;
    const float r = x - (shifted - rounder);
    const float series =
        std::fma(std::fma(std::fma(0x1.c2a218p-5F, r, 0x1.f00c4ep-3F), r, 0x1.62f5fap-1F), r, 1.0F);
    const float result =
        series * std::bit_cast<float>((std::bit_cast<std::uint32_t>(shifted) + 127) << 23U);
    return x < -60 ? 0.0F : result;
}

/// A score is the sum of a query's and a key's products, with no scaling. `largest` holds each
/// query's ceiling: a whole number that is at least the logarithm, to base 2, of its largest
/// exponential. Raising it therefore scales the sums so far by a power of two, which is exact.
struct RoundedAttention : AttentionArraysOf<Bfloat16> {
    /// Turns a score into the exponent of 2.
    constexpr float rate() const { return scale * 0x1.715476p0F; }

    GANGLION_EVERYWHERE float raised(float ceiling, float largest_score) const {
        const float needed = std::ceil(largest_score * rate()) + 0.0F;
        return needed > ceiling ? needed : ceiling;
    }
    GANGLION_EVERYWHERE float exponential(float score, float ceiling) const {
        return rough_power_of_two(std::fma(score, rate(), -ceiling));
    }
};

struct RoundedAttentionForward : RoundedAttention {
    static constexpr const char* name = "attention_forward";
    void operands(const OperandVisitor& visit) {
        visit.reads(qkv, keys, sequences, dropout.step).writes(output, largest, inverse);
    }
};

struct RoundedAttentionBackward : RoundedAttention {
    Operand<const Bfloat16> delta;  ///< laid out as `output`
    Operand<Bfloat16> gradient;     ///< laid out as `qkv`
    Out shifts;                     ///< [head][tokens]: scratch memory, for find_shift()

    /// Softmax subtracts the weighted mean of the gradients of a query's weights from each of them.
    /// That mean is the product of the output and its gradient.
    GANGLION_EVERYWHERE void find_shift(Index head, Index token) const {
        const Index first = head * size * tokens() + token;
        float mean = 0;
        for (Index f = 0; f < size; ++f)
            mean = std::fma(float{delta[first + f * tokens()]}, float{output[first + f * tokens()]},
                            mean);
        shifts[head * tokens() + token] = -mean * inverse[head * tokens() + token];
    }
    /// The gradient of a scaled score. `direct` is that of its weight, after dropout.
    GANGLION_EVERYWHERE static float slope(float its_exponential, float direct, float its_inverse,
                                           float shift) {
        return its_exponential * std::fma(direct, its_inverse, shift);
    }

    static constexpr const char* name = "attention_backward";
    void operands(const OperandVisitor& visit) {
        visit.reads(qkv, keys, sequences, output, largest, inverse, delta, dropout.step)
            .writes(gradient, shifts);
    }
};

}  // namespace ganglion
