#pragma once

// The arrays of attention, and its dropout, which are the same in both precisions.

#include "backend/operand.hpp"
#include "backend/random.hpp"

namespace ganglion {

/// Dropout of the attention weights. A draw covers four keys of one query.
struct AttentionDropout {
    RandomStream stream{0, Purpose::dropout};
    std::uint32_t threshold = 0;  ///< 0 for no dropout
    float scale = 1;
    Operand<const std::uint32_t> step{};
    Index first_head = 0;   ///< of this rank
    Index first_token = 0;  ///< of this replica
    Index draws_per_head = 0;

    GANGLION_EVERYWHERE std::array<std::uint32_t, 4> draw(Index head, Index token,
                                                          Index key) const {
        return stream.block((first_head + head) * draws_per_head + key / 4, first_token + token,
                            *step);
    }
    GANGLION_EVERYWHERE float apply(float value, std::uint32_t bits) const {
        const float kept = value * scale;
        return bits < threshold ? 0.0F : kept;
    }
    GANGLION_EVERYWHERE float apply(float value, Index head, Index token, Index key) const {
        if (threshold == 0) return value;
        const auto bits = draw(head, token, key);
        const bool odd = key % 2 == 1;
        return apply(value, key % 4 < 2 ? (odd ? bits[1] : bits[0]) : (odd ? bits[3] : bits[2]));
    }
};

/// A group is some heads of queries that share one head of keys and values. A token is a sample's
/// number times `length`, plus the position of the query.
template <class Value>
struct AttentionArraysOf {
    Index groups;
    Index group_heads;
    Index size;  ///< of a head
    Index samples;
    Index length;          ///< the queries of a sample
    Index first_position;  ///< of the first query, after that many keys; the runner sets it
    bool causal;
    float scale;
    Operand<const Value>
        qkv;  ///< [group][its heads of queries, its keys, its values][size][tokens]
    /// The first group's keys and then its values, each [size][sample][key_capacity].
    Operand<const Value> keys;
    Index key_capacity;
    Index group_stride;     ///< between the keys of two groups
    Operand<Value> output;  ///< [head][size][tokens]
    Out largest;            ///< [head][tokens]: what each query's scores are measured from
    Out inverse;            ///< [head][tokens]: 1 / the sum of its exponentials
    AttentionDropout dropout;

    constexpr Index heads() const { return groups * group_heads; }
    constexpr Index tokens() const { return samples * length; }
    constexpr Index key_stride() const { return samples * key_capacity; }
    /// How many keys the query at a position of this step sees.
    constexpr Index visible(Index query) const {
        return first_position + (causal ? query + 1 : length);
    }
    /// Where a head's queries start, in `qkv` or in its gradient.
    constexpr Index queries_at(Index head) const {
        return (head + head / group_heads * 2) * size * tokens();
    }
    constexpr const Value* keys_of(Index head, Index sample) const {
        return keys + head / group_heads * group_stride + sample * key_capacity;
    }
    constexpr const Value* values_of(Index head, Index sample) const {
        return keys_of(head, sample) + size * key_stride();
    }
    /// Where a group's keys start, in `qkv` or in its gradient. Its values follow them.
    constexpr Index keys_at(Index group) const {
        return ((group + 1) * (group_heads + 2) - 2) * size * tokens();
    }
};

}  // namespace ganglion
