#pragma once

// The arrays of attention, and its dropout, which are the same in both precisions.

#include <limits>
#include "backend/operand.hpp"
#include "backend/random.hpp"
#include "backend/sequence.hpp"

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

/// Some of a sequence's tokens, which one block of a GPU's threads works on.
struct SequencePart {
    Sequence sequence;
    int first;  ///< counted from the sequence's first token

    constexpr int token() const { return sequence.first_token + first; }
    /// From there to the end of the sequence.
    constexpr int count() const { return sequence.length - first; }
};

/// A group is some heads of queries that share one head of keys and values. A query is numbered
/// from the first token of its Sequence, and a key by its position.
template <class Value>
struct AttentionArraysOf {
    Index groups;
    Index group_heads;
    Index size;  ///< of a head
    Index samples;
    Index length;  ///< the tokens of a sample
    bool causal;
    Index window;  ///< the most keys that a query sees
    float scale;
    Operand<const Sequence> sequences;  ///< of each token
    /// [group][its heads of queries, its keys, its values][size][tokens]
    Operand<const Value> qkv;
    /// The first group's keys and then its values, each [size][key_stride].
    Operand<const Value> keys;
    Index key_stride;
    Index group_stride;     ///< between the keys of two groups
    Operand<Value> output;  ///< [head][size][tokens]
    Out largest;            ///< [head][tokens]: what each query's scores are measured from
    Out inverse;            ///< [head][tokens]: 1 / the sum of its exponentials
    AttentionDropout dropout;
    /// Without a causal mask, the keys from this one on are hidden, and their gradients are
    /// undefined.
    std::int32_t most_keys = std::numeric_limits<std::int32_t>::max();

    constexpr Index heads() const { return groups * group_heads; }
    constexpr Index tokens() const { return samples * length; }

    /// The keys that a query sees.
    constexpr Range seen_by(const Sequence& sequence, Index query) const {
        const Index end =
            sequence.first_position + (causal ? query + 1 : std::min(sequence.length, most_keys));
        return {end > window ? end - window : 0, end};
    }
    /// The keys that any of some queries sees.
    constexpr Range seen_by(const Sequence& sequence, Range queries) const {
        return {seen_by(sequence, queries.begin).begin, seen_by(sequence, queries.end - 1).end};
    }
    /// The queries that see any of some keys, in a step that has no cache.
    constexpr Range seeing(const Sequence& sequence, Range some_keys) const {
        return intersect(Range{causal ? some_keys.begin : 0, some_keys.end - 1 + window},
                         {0, sequence.length});
    }

    /// Each sequence is cut into parts of `part` tokens. This is the first that starts at `token`
    /// or later. After the last, it starts at tokens().
    constexpr SequencePart part_from(Index token, Index part) const {
        const SequencePart none{{static_cast<std::int32_t>(tokens())}, 0};
        if (token >= tokens()) return none;
        const Sequence own = sequences[token];
        const auto first = static_cast<int>(round_up(token - own.first_token, part));
        if (first < own.length) return {own, first};
        return own.end_token() < tokens() ? SequencePart{sequences[own.end_token()], 0} : none;
    }

    /// A sample's tokens are also cut into tiles of `part`. This is the first part that starts at
    /// `token` or later, if that is within the tile of token `inside`; otherwise it has no tokens.
    constexpr SequencePart part_in_tile(int token, int inside, int part) const {
        const int in_sample = inside % static_cast<int>(length);
        const int end = inside - in_sample +
                        std::min(in_sample - in_sample % part + part, static_cast<int>(length));
        const SequencePart found = part_from(token, part);
        return found.token() < end ? found : SequencePart{};
    }

    /// Where a head's queries start, in `qkv` or in its gradient.
    constexpr Index queries_at(Index head) const {
        return (head + head / group_heads * 2) * size * tokens();
    }
    constexpr const Value* keys_of(Index head, const Sequence& sequence) const {
        return keys + head / group_heads * group_stride + sequence.first_key;
    }
    constexpr const Value* values_of(Index head, const Sequence& sequence) const {
        return keys_of(head, sequence) + size * key_stride;
    }
    /// Where a group's keys start, in `qkv` or in its gradient. Its values follow them.
    constexpr Index keys_at(Index group) const {
        return ((group + 1) * (group_heads + 2) - 2) * size * tokens();
    }
};

}  // namespace ganglion
