#pragma once

// The implicit matrix product behind a convolution and its input gradient. A tile's rows are
// pixels, its lanes are channels, and a table of offsets stands in for an im2col buffer.

#include <functional>

#include "backend/openmp/blocking.hpp"
#include "backend/openmp/followers.hpp"
#include "backend/openmp/pixel_groups.hpp"

namespace ganglion {

/// Whether a convolution takes the kernels in which each lane has a group of its own.
inline bool is_depthwise(Index groups, const Image& input, const Image& output,
                         const SlidingWindow& window) {
    return groups > 1 && input.channels() == groups && output.channels() == groups &&
           window.area() < Index{1} << Tile::most_levels;
}

/// Each output is a sum over some channels of its group in `in`, and within each over the taps.
struct PixelProduct {
    Image in;
    Image out;
    std::array<TapAxis, 3> axes;  ///< the rows, the lines and the columns
    Index groups;
    Range channels;  ///< that are summed, of each group
    Index leaf;
    const float* bias = nullptr;
    bool rectifies = false;

    /// pack(group, terms, first, strips, to) packs the weights of a group's outputs from `first`
    /// on.
    std::function<void(Index group, Range terms, Index first, const Strips& strips, float* to)>
        pack{};
    /// For a depthwise convolution, which needs no `pack`: [channel][tap].
    const float* depthwise_weights = nullptr;

    Index area() const { return axes[0].kernel * axes[1].kernel * axes[2].kernel; }
    void run(const Kernels& kernels, Team& team, Scratch& shared, Followers& followers) const;
};

}  // namespace ganglion
