#pragma once

// The inner loops, which are compiled once for each SIMD target. The blocking and threading code
// around them is compiled only once.

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "backend/backend.hpp"
#include "backend/openmp/tile.hpp"

namespace ganglion {

struct RoundedAttention;
struct ScoreStrip;
struct ScoreTile;
struct Slab;
struct SlabProduct;

/// add_channel_sums() keeps its two sums this far apart.
constexpr Index room_for_channels(Index channels) { return round_up(channels, 16); }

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
    // choose_kernels() sets these three.
    Index first_cache_floats;
    Index cache_floats;  ///< that a core's second cache holds
    /// The multiply-adds of a few microseconds. For less work, waking a thread and filling its
    /// cache costs more than it saves.
    Index thread_work;

    std::array<std::array<Tiles, most_vectors + 1>, fixed_distances.size()> all_tiles;
    static constexpr Index most_lanewise_rows = 4;
    std::array<WideTile, most_lanewise_rows + 1> lanewise;  ///< [rows]; see multiply_lanewise()
    std::array<void (*)(const LanewiseChains&), LanewiseChains::most_rows + 1> continue_lanewise;

    Index narrow_samples;  ///< the widest batch that `narrow` takes; it may be 0
    std::array<void (*)(const NarrowChains&), most_rows + 1> narrow;  ///< [samples]
    std::array<WideTile, most_rows + 1> few_terms;  ///< [terms]; see multiply_few_terms()

    Index sparse_columns;  ///< in a row of `sparse`, and in a term of its `b`
    WideTile sparse;       ///< for a SparseProduct; each of its repeats is one row
    /// Gives each row a mask of its values that are not zero.
    void (*find_masks)(const float* values, Index pitch, Index rows, Index* masks);

    /// to[column][row] = from[row][column].
    void (*transpose)(const float* from, Index from_row, float* to, Index to_row, Index rows,
                      Index columns);
    /// Copies rows in order, and writes zeros after each up to a whole vector.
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
    void (*softmax)(ScoreStrip& strip);
    void (*softmax_backward)(const ScoreStrip& strip, const float* deltas, const float* outputs,
                             Index size);
    void (*add_channel_sums)(const ChannelSums& task, Range pixels, float* sums);
    void (*map_channels)(const ChannelMap& task, Range values);
    void (*drop)(const ApplyDropout& task, Range values);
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
/// `simd` is "auto" or the name of one of those.
Kernels choose_kernels(const std::string& simd);

}  // namespace ganglion
