#pragma once

// The tasks that a back end runs on images. Rows and columns are global indices throughout.

#include <span>

#include <ganglion/model.hpp>

#include "partition/layout.hpp"
#include "partition/sliding.hpp"
#include "partition/tree.hpp"

namespace ganglion {

/// A box of a batch, as [row][sample][column][channel]. Where the box reaches past the edge of the
/// image, it holds zeros.
struct Image {
    float* data = nullptr;
    Box box;
    Index samples = 0;

    constexpr Index channels() const { return box.channels.size(); }
    constexpr Index sample_stride() const { return box.columns.size() * channels(); }
    constexpr Index row_stride() const { return samples * sample_stride(); }
    constexpr Index size() const { return box.rows.size() * row_stride(); }

    /// Points to a pixel's channels.
    constexpr float* at(Index row, Index sample, Index column) const {
        return data + (row - box.rows.begin) * row_stride() + sample * sample_stride() +
               (column - box.columns.begin) * channels();
    }
};

struct ConvForward {
    SlidingWindow window;
    Image input;
    Image output;
    const float* weights;  ///< [the output's channels][the input's][kernel row][kernel column]
    const float* bias;
    Activation activation;  ///< fused into the convolution
};

struct ConvInputGradient {
    SlidingWindow window;
    Image delta;  ///< every output whose window meets the input's box, zeros past the edge included
    Image input_gradient;
    const float* weights;
    Range filters;  ///< delta's channels to sum, as a tree of their own; starts at a leaf boundary
    Index grain;
};

/// Sums over pixels, kept separate for each leaf of samples. Within a leaf, each pixel row is added
/// sequentially, by sample and then by column. The rows are then added as a tree of their own.
struct RowSums {
    Range rows;
    Index sample_grain;
    std::span<float> sums;  ///< [sample leaf][whatever is summed]

    constexpr Range leaf(Index index, Index samples) const {
        return {index * sample_grain, std::min((index + 1) * sample_grain, samples)};
    }
};

/// Sums the weight gradient as [kernel row][kernel column][channel][filter], followed by the bias
/// gradient as [filter].
struct ConvWeightGradient {
    SlidingWindow window;
    Image input;
    Image delta;
    RowSums out;
};

struct PoolForward {
    SlidingWindow window;
    Shape input_shape;  ///< windows are cut off at its edges
    Image input;
    Image output;
    /// The kernel position of each maximum, laid out as the output. It is null for an average.
    float* winners;
};

struct PoolBackward {
    SlidingWindow window;
    Image delta;  ///< every output whose window meets the input's box
    const float* winners;
    Image input_gradient;
    Activation fused_derivative;  ///< the previous layer's activation, whose derivative is fused in
    const float* saved;           ///< that layer's output, laid out as the input gradient
};

/// Computes the sum of a for each channel, followed by the sum of a * d for each channel. Here d =
/// x - centre, and a is `factors`, or d if that is null.
struct ChannelSums {
    Image x;
    const float* centre;
    const float* factors;  ///< laid out as x; may be null
    RowSums out;
};

/// out = (x - centre) * slope + offset, plus extra * gain if `extra` is set. `out` and `extra` are
/// laid out as x, and the others have a value for each channel.
struct ChannelMap {
    Image x;
    const float* centre;
    const float* slope;
    const float* offset;
    float* out;
    const float* extra = nullptr;
    const float* gain = nullptr;
};

}  // namespace ganglion
