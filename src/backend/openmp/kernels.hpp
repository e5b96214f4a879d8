#pragma once

// The inner loops, which are compiled once for each SIMD target. The blocking and threading code
// around them is compiled only once.

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "backend/backend.hpp"

namespace ganglion {

/// A register tile of a product: out[r][j] = the sum over t of a[r * a_row + a_offsets[t]] * b[t *
/// b_term + j]. Lanes hold different j, so each output is one chain of fused multiply-adds. A long
/// sum takes several calls, each of whole leaves; `stack` carries subtrees between them.
struct Tile {
    const float* a = nullptr;
    Index a_row = 0;
    const Index* a_offsets = nullptr;
    const float* b = nullptr;
    Index b_term = 0;
    Index terms = 0;
    Index leaf = 0;
    Index first_leaf = 0;
    bool last = true;        ///< this call ends the sum and writes `out`
    float* stack = nullptr;  ///< a tile for each level of the tree
    float* out = nullptr;
    Index out_row = 0;
    const float* bias = nullptr;     ///< if set, bias[j] is added to the finished sum
    const float* descent = nullptr;  ///< if set, out = fma(*descent, sum, out)
    const char* prefetch = nullptr;  ///< memory that a later call needs, asked for term by term
    Index prefetch_step = 0;
    bool resumes = false;  ///< the sum has one leaf, whose chains go on from the values in `out`
    /// If set, a_rows[r] takes the place of r * a_row. The tile must not be of a fixed distance.
    const Index* a_rows = nullptr;
};

/// Accumulates sums vectorised over neurons, for a batch too small to fill the lanes: sums[s][n] =
/// fma(weights[n][t], input[t][s], sums[s][n]) for each t in turn.
struct NarrowChains {
    const float* weights;
    Index weight_row;
    Index neurons;  ///< a multiple of the lanes
    Index terms;
    const float* input;
    float* sums;
};

struct RoundedAttention;
struct ScoreBlock;
struct ScoreTile;
struct Slab;
struct SlabProduct;

/// The tiles of one width.
struct Tiles {
    Index tallest;
    std::array<void (*)(const Tile&), 17> with_rows;
};

struct Kernels {
    /// No tile holds more sums than `most_rows` rows of the widest tile.
    static constexpr int most_rows = 8;
    static constexpr int most_vectors = 4;
    /// The values of `a_row` that may have specialised tiles; 0 stands for any other value. Rows at
    /// a compile-time distance need no pointer register each, so a narrow tile can be taller. The
    /// distances are those of neighbouring taps, of pixels at the usual channel counts, and of the
    /// neurons in a panel.
    static constexpr std::array<Index, 6> fixed_distances{0, 1, 3, 16, 32, 64};

    const Tiles& tiles(Index width, Index a_row) const {
        const auto* fixed = std::find(fixed_distances.begin(), fixed_distances.end(), a_row);
        return all_tiles[fixed == fixed_distances.end() ? 0 : fixed - fixed_distances.begin()]
                        [width];
    }

    const char* name;
    Index lanes;
    Index vectors;  ///< the widest tile
    std::array<std::array<Tiles, most_vectors + 1>, fixed_distances.size()> all_tiles;
    /// Tiles of one vector, in which lane j reads a[r * a_row + a_offsets[t] + j]. They are for a
    /// depthwise convolution, whose channels do not mix.
    Tiles lanewise;

    Index narrow_samples;  ///< the widest batch that `narrow` takes; it may be 0
    std::array<void (*)(const NarrowChains&), most_rows + 1> narrow;  ///< [samples]

    /// to[column][row] = from[row][column].
    void (*transpose)(const float* from, Index from_row, float* to, Index to_row, Index rows,
                      Index columns);
    /// Copies rows into others that are whole vectors long, and fills the rest of those with zeros.
    void (*pack_rows)(const float* from, Index from_row, float* to, Index to_row, Index rows,
                      Index columns);
    void (*add)(const float* a, const float* b, float* sum, Index count);
    /// Continues 16 chains: sums[j] = fma(values[t][j], values[t][j], sums[j]) for each t in turn.
    void (*add_squares)(const float* values, Index terms, float* sums);
    // These three write the line that starts at a pixel.
    void (*pool_line)(const PoolForward& task, Pixel start);
    void (*unpool_line)(const PoolBackward& task, Pixel start);
    void (*resample_line)(const Resample& task, Pixel start);
    void (*map)(const Map& task, Range rows, Range columns);
    void (*fold)(const Fold& task, Range columns);
    void (*softmax)(ScoreBlock& block);
    void (*softmax_backward)(const ScoreBlock& block, const float* deltas, const float* outputs,
                             Index size);
    void (*add_channel_sums)(const ChannelSums& task, Range pixels, float* sums);
    void (*map_channels)(const ChannelMap& task, Range pixels);
    void (*update)(const Update& rule, const Slots& slots, Index count);
    void (*activate)(ActivationFunction function, const float* input, float* output, Index count);
    /// values = activation(values + bias).
    void (*add_bias)(Activation activation, float bias, std::span<float> values);
    void (*activate_backward)(ActivationFunction function, const float* saved, float* gradient,
                              Index count);

    // For bfloat16: the functions of slab.hpp and rounded_softmax.hpp.
    void (*round_slab)(Slab& slab, Index terms);
    void (*code_slab)(Slab& slab, Index terms);
    void (*multiply_slabs)(const SlabProduct& product);
    void (*exponentials)(const RoundedAttention& task, ScoreTile& tile);
    void (*query_slopes)(const RoundedAttention& task, ScoreTile& tile);
    void (*key_slopes)(const RoundedAttention& task, ScoreTile& tile);
};

/// The kernel sets that this CPU can run, best first.
std::vector<Kernels> available_kernels();

}  // namespace ganglion
