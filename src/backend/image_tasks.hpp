#pragma once

// The tasks that a back end runs on images. Rows, lines and columns are global indices throughout.

#include <vector>

#include <ganglion/model.hpp>

#include "backend/bfloat16.hpp"
#include "partition/layout.hpp"
#include "partition/sliding.hpp"
#include "partition/tree.hpp"

namespace ganglion {

struct Pixel {
    Index row;
    Index sample;
    Index line;
    Index column;
};

/// A box of a batch, as [row][sample][line][column][channel]. Where the box reaches past the edge
/// of the image, it holds the padding.
struct Image {
    static constexpr Widening widening = Widening::on_cpu;

    Out data{};
    Box box;
    Index samples = 0;
    Range lines{0, 1};  ///< with more than one, the box's columns are those of a line
    Precision precision = Precision::float32;

    constexpr Region region() const { return {box.rows, lines, box.columns}; }
    constexpr Index channels() const { return box.channels.size(); }
    /// In one row of one sample.
    constexpr Index row_pixels() const { return lines.size() * box.columns.size(); }
    constexpr Index line_stride() const { return box.columns.size() * channels(); }
    constexpr Index sample_stride() const { return lines.size() * line_stride(); }
    constexpr Index row_stride() const { return samples * sample_stride(); }
    constexpr Index size() const { return box.rows.size() * row_stride(); }

    constexpr Index offset(Pixel pixel) const {
        return (pixel.row - box.rows.begin) * row_stride() + pixel.sample * sample_stride() +
               (pixel.line - lines.begin) * line_stride() +
               (pixel.column - box.columns.begin) * channels();
    }
    constexpr StoredOut values() const { return {data, precision}; }
    /// Points to a pixel's channels, in float32.
    constexpr float* at(Pixel pixel) const { return data + offset(pixel); }
    constexpr Pixel first_pixel(Index row, Index sample) const {
        return {row, sample, lines.begin, box.columns.begin};
    }
};

/// The first input of an output's window.
constexpr Pixel window_start(const SlidingWindow& window, Pixel out) {
    return {window.rows.first_input(out.row), out.sample, window.lines.first_input(out.line),
            window.columns.first_input(out.column)};
}

/// How far each position of a kernel lies from the start of its window.
inline std::vector<Index> window_offsets(const SlidingWindow& window, const Image& input) {
    std::vector<Index> offsets;
    for (Index y = 0; y < window.rows.kernel; ++y) {
        for (Index z = 0; z < window.lines.kernel; ++z) {
            for (Index x = 0; x < window.columns.kernel; ++x) {
                offsets.push_back(y * window.rows.dilation * input.row_stride() +
                                  z * window.lines.dilation * input.line_stride() +
                                  x * window.columns.dilation * input.channels());
            }
        }
    }
    return offsets;
}

// In a convolution's tasks, the channels of both images are cut into `groups` equal parts, and a
// filter sees only the channels of its own part.
//
// The image that the windows read is padding outside `unpadded`. On a CPU its box need not hold
// that padding.

constexpr Range all_indices{-(Index{1} << 62), Index{1} << 62};
constexpr Region no_padding{all_indices, all_indices, all_indices};

struct ConvForward {
    SlidingWindow window;
    Image input;
    Image output;
    In weights;  ///< [filter][channel of its group][kernel position]
    In bias;
    Activation activation;
    Index groups = 1;
    Region unpadded = no_padding;

    static constexpr const char* name = "conv_forward";
    void operands(const OperandVisitor& visit) { visit.reads(weights, bias, input).writes(output); }
};

struct ConvInputGradient {
    SlidingWindow window;
    Image delta;  ///< every output whose window meets the input's box, zeros past the edge included
    Image input_gradient;
    In weights;
    Range filters;  ///< of each group, to sum as a tree of their own; starts at a leaf boundary
    Index grain;
    Index groups = 1;
    Region unpadded = no_padding;

    static constexpr const char* name = "conv_input_gradient";
    void operands(const OperandVisitor& visit) {
        visit.reads(weights, delta).writes(input_gradient);
    }
};

/// Sums over pixels, kept separate for each leaf of samples. Within a leaf, each pixel row is added
/// sequentially, by sample, line and column. The rows are then added as a tree of their own.
struct RowSums {
    Range rows;
    Index sample_grain;
    Out sums;     ///< [sample leaf][whatever is summed]
    Index count;  ///< of those

    constexpr Range leaf(Index index, Index samples) const {
        return {index * sample_grain, std::min((index + 1) * sample_grain, samples)};
    }
};

/// Sums the weight gradient as [kernel position][channel of a group][filter], followed by the bias
/// gradient as [filter].
struct ConvWeightGradient {
    SlidingWindow window;
    Image input;
    Image delta;
    RowSums out;
    Index groups = 1;
    Region unpadded = no_padding;
    bool sums_delta = true;  ///< if not, the bias gradient is undefined

    static constexpr const char* name = "conv_weight_gradient";
    void operands(const OperandVisitor& visit) { visit.reads(input, delta).writes(out.sums); }
};

/// Copies one leaf of a ConvWeightGradient's sums to arrays that are laid out as the parameters.
struct ConvGradientCopy {
    Index filters;
    Index channels;  ///< of a group
    Index area;
    Out sums;
    Out weights;  ///< [filter][channel][kernel position]
    Out bias;     ///< may be null

    static constexpr const char* name = "copy_conv_gradient";
    void operands(const OperandVisitor& visit) { visit.reads(sums).writes(weights, bias); }
};

struct PoolForward {
    SlidingWindow window;
    Shape input_shape;  ///< windows are cut off at its edges
    Image input;
    Image output;
    /// The kernel position of each maximum, laid out as the output. It is null for an average.
    Out winners;

    static constexpr const char* name = "pool_forward";
    void operands(const OperandVisitor& visit) { visit.reads(input).writes(output, winners); }
};

struct PoolBackward {
    SlidingWindow window;
    Image delta;  ///< every output whose window meets the input's box
    In winners;
    Image input_gradient;
    Activation fused_derivative =
        Activation::identity;  ///< the previous layer's activation, whose derivative is fused in
    StoredIn saved{};          ///< that layer's output, laid out as the input gradient

    static constexpr const char* name = "pool_backward";
    void operands(const OperandVisitor& visit) {
        visit.reads(delta, winners, saved).writes(input_gradient);
    }
};

/// Computes the sum of a for each channel, followed by the sum of a * d for each channel. Here d =
/// x - centre, and a is `factors`, or d if that is null.
struct ChannelSums {
    Image x;
    In centre;
    StoredIn factors{};  ///< laid out as x; may be null
    RowSums out{};
    bool for_each_sample = false;  ///< `centre` is [sample][channel], and a leaf is one sample

    static constexpr const char* name = "channel_sums";
    void operands(const OperandVisitor& visit) { visit.reads(x, centre, factors).writes(out.sums); }
};

/// out = (x - centre) * slope + offset, plus extra * gain if `extra` is set, and then the
/// activation function. `out` and `extra` are laid out as x, and the others have a value for each
/// channel. `out` may be `extra`.
struct ChannelMap {
    Image x;
    In centre;
    In slope;
    In offset;
    StoredOut out;
    StoredIn extra{};
    In gain{};
    bool for_each_sample = false;  ///< those arrays are [sample][channel]
    Activation activation = Activation::identity;

    static constexpr const char* name = "channel_map";
    void operands(const OperandVisitor& visit) {
        visit.reads(x, centre, slope, offset, extra, gain).writes(out);
    }
};

/// The taps of a linear map along one axis, as [output][width][2]. A tap is the bits of a 32-bit
/// index, and a weight. The first weight of 0 ends an output's taps.
struct AxisTaps {
    In table;
    Index width;
};

/// Each pixel of `to` becomes a weighted sum of some of `from`. The indices in the tables count
/// from the start of each image's box.
struct Resample {
    Image from;
    Image to;
    AxisTaps rows;
    AxisTaps lines;
    AxisTaps columns;

    static constexpr const char* name = "resample";
    void operands(const OperandVisitor& visit) {
        visit.reads(from, rows.table, lines.table, columns.table).writes(to);
    }
};

}  // namespace ganglion
