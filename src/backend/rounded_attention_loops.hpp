#pragma once

// Attention in bfloat16 as plain loops, one query or key at a time. They define its arithmetic.
// `reference` runs them, and so does a GPU whose tensor cores compute something else.

#include "backend/rounded_attention.hpp"
#include "backend/tensor_core.hpp"

namespace ganglion {

/// The working memory of one call of the functions below.
struct AttentionRoom {
    float* weights;  ///< [key_block]
    float* slopes;   ///< [key_block]
    float* sums;     ///< [2][size]

    static constexpr Index floats(Index size) { return 2 * (key_block + size); }
    constexpr explicit AttentionRoom(float* start)
        : weights(start), slopes(start + key_block), sums(slopes + key_block) {}
};

/// `own` is a column of a tensor of tokens, and `other` one of keys or values.
GANGLION_EVERYWHERE inline float head_product(const RoundedAttention& task, const Bfloat16* own,
                                              const Bfloat16* other) {
    return add_by_chain(0, task.size, [&](Index f) {
        return FactorPair{own[f * task.tokens()], other[f * task.key_stride]};
    });
}

/// Adds the weighted sum of `count` tokens to `sums`, feature by feature.
GANGLION_EVERYWHERE inline void add_weighted(float* sums, Index size, const float* weights,
                                             Index count, const Bfloat16* tokens, Index stride) {
    for (Index f = 0; f < size; ++f) {
        sums[f] = add_by_chain(sums[f], count, [&](Index i) {
            return FactorPair{Bfloat16::nearest(weights[i]), tokens[f * stride + i]};
        });
    }
}

GANGLION_EVERYWHERE inline void store_column(const RoundedAttention& task, const float* sums,
                                             float factor, Bfloat16* column) {
    for (Index f = 0; f < task.size; ++f)
        column[f * task.tokens()] = Bfloat16::nearest(sums[f] * factor);
}

GANGLION_EVERYWHERE inline void attend(const RoundedAttention& task, Index head, Index token,
                                       AttentionRoom room) {
    const Sequence own = task.sequences[token];
    const Range seen = task.seen_by(own, token - own.first_token);
    const Bfloat16* const query = task.qkv + task.queries_at(head) + token;
    float* const weights = room.weights;
    float ceiling = lowest_ceiling;
    float total = 0;
    for (Index f = 0; f < task.size; ++f) room.sums[f] = 0;
    for (Index first = seen.begin - seen.begin % key_block; first < seen.end; first += key_block) {
        const Index count = std::min<Index>(seen.end - first, +key_block);
        float most = -INFINITY;
        for (Index i = 0; i < count; ++i) {
            weights[i] = first + i < seen.begin
                             ? -INFINITY
                             : head_product(task, query, task.keys_of(head, own) + first + i);
            most = weights[i] > most ? weights[i] : most;
        }
        const float raised = task.raised(ceiling, most);
        const float shrink = rough_power_of_two(ceiling - raised);
        ceiling = raised;
        for (Index i = 0; i < count; ++i) weights[i] = task.exponential(weights[i], ceiling);
        total = add_by_chain(total * shrink, count, [&](Index i) {
            return FactorPair{Bfloat16::nearest(weights[i]), 1};
        });
        for (Index i = 0; i < count; ++i)
            weights[i] = task.dropout.apply(weights[i], head, token, first + i);
        for (Index f = 0; f < task.size; ++f) room.sums[f] *= shrink;
        add_weighted(room.sums, task.size, weights, count, task.values_of(head, own) + first,
                     task.key_stride);
    }
    task.largest[head * task.tokens() + token] = ceiling;
    task.inverse[head * task.tokens() + token] = 1 / total;
    store_column(task, room.sums, 1 / total,
                 task.output + head * task.size * task.tokens() + token);
}

/// Stores a score's weight and its slope at place `i` of the room. Both are 0 if the query cannot
/// see the key.
GANGLION_EVERYWHERE inline void find_slope(const RoundedAttentionBackward& task, Index head,
                                           Index token, Index key, AttentionRoom room, Index i) {
    room.weights[i] = room.slopes[i] = 0;
    const Sequence own = task.sequences[token];
    if (!task.seen_by(own, token - own.first_token).contains(key)) return;
    const Index query = head * task.tokens() + token;
    const float exponential = task.exponential(
        head_product(task, task.qkv + task.queries_at(head) + token, task.keys_of(head, own) + key),
        task.largest[query]);
    const float direct = head_product(task, task.delta + head * task.size * task.tokens() + token,
                                      task.values_of(head, own) + key);
    room.weights[i] = task.dropout.apply(exponential * task.inverse[query], head, token, key);
    room.slopes[i] = task.slope(exponential, task.dropout.apply(direct, head, token, key),
                                task.inverse[query], task.shifts[query]);
}

GANGLION_EVERYWHERE inline void find_query_gradient(const RoundedAttentionBackward& task,
                                                    Index head, Index token, AttentionRoom room) {
    const Sequence own = task.sequences[token];
    const Range seen = task.seen_by(own, token - own.first_token);
    for (Index f = 0; f < task.size; ++f) room.sums[f] = 0;
    for (Index first = seen.begin - seen.begin % key_block; first < seen.end; first += key_block) {
        const Index count = std::min<Index>(seen.end - first, +key_block);
        for (Index i = 0; i < count; ++i) find_slope(task, head, token, first + i, room, i);
        add_weighted(room.sums, task.size, room.slopes, count, task.keys_of(head, own) + first,
                     task.key_stride);
    }
    store_column(task, room.sums, task.scale, task.gradient + task.queries_at(head) + token);
}

/// The gradients of a key and its value are chains over the group's heads, and then over the blocks
/// of queries that can see the key.
GANGLION_EVERYWHERE inline void find_key_gradient(const RoundedAttentionBackward& task, Index group,
                                                  Index key_token, AttentionRoom room) {
    const Sequence own = task.sequences[key_token];
    const Index key = key_token - own.first_token;
    const Range queries = task.seeing(own, {key, key + 1});
    const Index size = task.size;
    const Index tokens = task.tokens();
    for (Index f = 0; f < 2 * size; ++f) room.sums[f] = 0;
    for (Index head = group * task.group_heads; head < (group + 1) * task.group_heads; ++head) {
        for (Index first = queries.begin - queries.begin % key_block; first < queries.end;
             first += key_block) {
            const Index count = std::min<Index>(queries.end - first, +key_block);
            const Index token = own.first_token + first;
            for (Index i = 0; i < count; ++i) find_slope(task, head, token + i, key, room, i);
            add_weighted(room.sums, size, room.slopes, count,
                         task.qkv + task.queries_at(head) + token, tokens);
            add_weighted(room.sums + size, size, room.weights, count,
                         task.delta + head * size * tokens + token, tokens);
        }
    }
    Bfloat16* const out = task.gradient + task.keys_at(group) + key_token;
    store_column(task, room.sums, task.scale, out);
    store_column(task, room.sums + size, 1, out + size * tokens);
}

}  // namespace ganglion
