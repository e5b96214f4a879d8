#pragma once

// The float32 steps of attention in bfloat16, on a block of scores. kernels.cpp compiles them for
// each SIMD target, with the lines of a slab in the lanes.

#include "backend/openmp/slab.hpp"
#include "backend/rounded_attention.hpp"

namespace ganglion {

/// The scores between a slab's lines of own tokens, and a block of the other side's tokens.
struct alignas(64) ScoreTile {
    static constexpr Index width = Slab::lines;
    template <class Value>
    using Grid = Value[key_block][width];

    /// The products of the heads, as [half of the block][other token][own token].
    SlabSums scores[2];
    SlabSums directs[2];        ///< the same for the output's gradients and the values
    Grid<std::uint32_t> draws;  ///< for dropout
    /// An own token and the other token number i see each other if first <= i < end.
    std::int32_t first[width];
    std::int32_t end[width];
    // For each query, whichever side they are on.
    float ceilings[key_block];
    float inverses[key_block];
    float shifts[key_block];
    float shrinks[width];

    Slab exponentials;
    Slab weights;
    Slab slopes;
    Index others;

    bool sees(Index other, Index own) const {
        const auto i = static_cast<std::int32_t>(other);
        const std::int32_t its_end = end[own];  // read before the test, so that loops vectorise
        return first[own] <= i && i < its_end;
    }
};

/// Raises the queries' ceilings, and finds `shrinks`, `exponentials` and `weights`.
inline void find_exponentials(const RoundedAttention task, ScoreTile& __restrict tile) {
    constexpr Index width = ScoreTile::width;
    float most[width];
    std::fill_n(most, width, -INFINITY);
    for (Index key = 0; key < tile.others; ++key) {
        const float* const scores = tile.scores[key / width].at[key % width];
        for (Index i = 0; i < width; ++i) {
            const float larger = scores[i] > most[i] ? scores[i] : most[i];
            most[i] = tile.sees(key, i) ? larger : most[i];
        }
    }
    for (Index i = 0; i < width; ++i) {
        const float raised = task.raised(tile.ceilings[i], most[i]);
        tile.shrinks[i] = rough_power_of_two(tile.ceilings[i] - raised);
        tile.ceilings[i] = raised;
    }
    for (Index key = 0; key < tile.others; ++key) {
        const float* const scores = tile.scores[key / width].at[key % width];
        for (Index i = 0; i < width; ++i) {
            const float any = task.exponential(scores[i], tile.ceilings[i]);
            const float seen = tile.sees(key, i) ? any : 0;
            tile.exponentials.values[key][i] = seen;
            tile.weights.values[key][i] = task.dropout.apply(seen, tile.draws[key][i]);
        }
    }
}

/// Finds `weights` and `slopes`.
template <bool OwnsQueries>
inline void find_rounded_slopes(const RoundedAttention task, ScoreTile& __restrict tile) {
    constexpr Index width = ScoreTile::width;
    for (Index other = 0; other < tile.others; ++other) {
        const float* const scores = tile.scores[other / width].at[other % width];
        const float* const directs = tile.directs[other / width].at[other % width];
        for (Index i = 0; i < width; ++i) {
            const Index query = OwnsQueries ? i : other;
            const std::uint32_t draw = tile.draws[other][i];
            const float exponential = task.exponential(scores[i], tile.ceilings[query]);
            const float weight = task.dropout.apply(exponential * tile.inverses[query], draw);
            const float slope =
                RoundedAttentionBackward::slope(exponential, task.dropout.apply(directs[i], draw),
                                                tile.inverses[query], tile.shifts[query]);
            tile.weights.values[other][i] = tile.sees(other, i) ? weight : 0;
            tile.slopes.values[other][i] = tile.sees(other, i) ? slope : 0;
        }
    }
}

}  // namespace ganglion
