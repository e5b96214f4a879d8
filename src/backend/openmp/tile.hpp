#pragma once

// The arguments of the kernels that multiply.

#include <array>

#include <ganglion/shape.hpp>

namespace ganglion {

class Prefetcher;

/// A register tile of a product: out[r][j] = the sum over t of a[r * a_row + a_offsets[t]] * b[t *
/// b_term + j]. Lanes hold different j, so each leaf of an output is one chain of fused
/// multiply-adds.
struct Tile {
    /// The leaves of one call are at most 2 to this power.
    static constexpr int most_levels = 13;
    static constexpr Index most_masked_terms = 64;

    const float* a = nullptr;
    Index a_row = 0;
    const Index* a_rows = nullptr;  ///< if set, a_rows[r] takes the place of r * a_row
    const Index* a_offsets = nullptr;
    /// For Kernels::sparse, which has no `a_offsets`. If set, each row has a bit for each term that
    /// it takes.
    const Index* a_masks = nullptr;
    const float* b = nullptr;
    Index b_term = 0;
    /// Some terms are left out. `a_offsets` then has pairs: an offset in `a`, and one in `b`.
    bool skips = false;
    Index terms = 0;
    Index leaf = 0;
    const Index* leaf_ends = nullptr;  ///< if set, it counts the terms up to the end of each leaf

    // A long sum takes several calls. All but the last have the same power of two of leaves, so
    // that each gives one subtree.
    Index subtree = 0;
    bool last = true;        ///< this call ends the sum and writes `out`
    float* stack = nullptr;  ///< carries the subtrees. It has each tile's sums for each level.
    Index stack_level = 0;   ///< the distance between those levels
    bool resumes = false;    ///< the first leaf goes on from the values in `out`

    float* out = nullptr;
    Index out_row = 0;
    const Index* out_rows = nullptr;  ///< as `a_rows`
    Index first_row = 0;              ///< r counts from this
    Index repeats = 1;                ///< the call computes this many tiles, one below another
    Index columns = 0;                ///< if set, only this many are written

    // These are applied to the finished sum, in this order.
    const float* row_bias = nullptr;
    const float* column_bias = nullptr;
    bool rectifies = false;
    const float* descent = nullptr;  ///< if set, out = fma(*descent, sum, out), in whole vectors

    // Memory that a later call needs. Each turn of four terms asks for `prefetch_step` bytes of it.
    const char* prefetch = nullptr;
    const char* prefetch_end = nullptr;
    Index prefetch_step = 0;

    /// The distance by which Kernels::tiles() chooses, or 0 if the tile needs the general kernel.
    Index row_distance() const { return a_rows != nullptr || skips ? 0 : a_row; }
};

/// The tiles of one width.
struct Tiles {
    Index tallest;
    std::array<void (*)(const Tile&), 17> with_rows;
};

/// A tile with any number of columns. It does its own prefetching, in bursts.
using WideTile = void (*)(const Tile&, Prefetcher&);

/// Accumulates sums vectorised over neurons, for a batch too small to fill the lanes: sums[s][n] =
/// fma(weights[n][t], input[t][s], sums[s][n]) for each t in turn.
struct NarrowChains {
    /// The neurons are a multiple of this.
    static constexpr Index unit = 16;

    const float* weights;
    const float* next_weights;  ///< those of the following call
    Index weight_row;
    Index neurons;
    Index terms;
    const float* input;
    float* sums;
};

/// For a depthwise convolution's weight gradient: sums[r * sums_row + j] = fma(a[r * a_row + t *
/// a_term + j], b[t * b_term + j], that sum) for each t in turn.
struct LanewiseChains {
    static constexpr Index most_rows = 4;

    const float* a;
    Index a_row;
    Index a_term;
    const float* b;
    Index b_term;
    Index terms;
    float* sums;
    Index sums_row;
    Index columns;           ///< which are rounded up to whole vectors
    Prefetcher& prefetcher;  ///< for each vector, it is asked for a burst
};

}  // namespace ganglion
