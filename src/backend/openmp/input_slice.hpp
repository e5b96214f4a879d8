#pragma once

// The input of a convolution, as its weight gradient reads it.

#include <utility>

#include "backend/host_memory.hpp"
#include "backend/openmp/kernels.hpp"

namespace ganglion {

/// The terms of one block: several whole leaves, or some samples of one.
struct PixelBlock {
    Range rows;
    Range samples;
};

/// The inputs that a block's pixels read in a few channels, and the tables with which tiles find
/// them. They are packed together with their padding, unless the image already has that form.
class InputSlice {
public:
    InputSlice(const ConvWeightGradient& task, const Kernels& kernels)
        : task_(task),
          window_(task.window),
          kernels_(kernels),
          held_(intersect(task.unpadded, task.input.region())) {}

    static Index floats_for(const ConvWeightGradient& task, const PixelBlock& block, Index width) {
        return packed_form(task, block, width).size() + host_slack;
    }

    /// Rows of padding are packed only if `needs_all_rows` is set.
    void load(const PixelBlock& block, Range channels, bool needs_all_rows, float* memory) {
        const Image& input = task_.input;
        Image source = packed_form(task_, block, channels.size());
        const bool is_in_place = channels.size() == input.channels() &&
                                 input.lines.contains(source.lines) &&
                                 input.box.columns.contains(source.box.columns) &&
                                 (!needs_all_rows || input.box.rows.contains(source.box.rows));
        if (is_in_place) {
            first = input.data +
                    input.offset(source.first_pixel(source.box.rows.begin, block.samples.begin));
            source = input;
        } else {
            first = source.data = memory;
            for (Index row = source.box.rows.begin; row < source.box.rows.end; ++row) {
                if (held_.rows.contains(row)) {
                    if (is_read(row, block.rows)) pack_row(source, row, block.samples, channels);
                } else if (needs_all_rows) {
                    std::fill_n(source.at(source.first_pixel(row, 0)), source.row_stride(), 0.0F);
                }
            }
        }
        const std::array key{source.row_stride(), source.sample_stride(), source.line_stride(),
                             channels.size(),     block.rows.size(),      block.samples.size()};
        if (std::exchange(listed_, key) != key) list_offsets(source, block, channels.size());
    }

    const float* first = nullptr;  ///< the start of the first pixel's window
    std::vector<Index> pixels;     ///< where each one's window starts
    /// For each position in the kernel and each channel: its offsets in a window and in the sums.
    std::vector<Index> taps;
    std::vector<Index> sums;

private:
    static Image packed_form(const ConvWeightGradient& task, const PixelBlock& block, Index width) {
        const Region read = task.window.inputs(task.delta.region().with_rows(block.rows));
        return {nullptr, {{0, width}, read.rows, read.columns}, block.samples.size(), read.lines};
    }

    bool is_read(Index row, Range outputs) const {
        const Sliding& axis = window_.rows;
        for (Index tap = 0; tap < axis.kernel; ++tap) {
            const Index start = row + axis.padding - tap * axis.dilation;
            if (start % axis.stride == 0 && outputs.contains(start / axis.stride)) return true;
        }
        return false;
    }

    void pack_row(const Image& to, Index row, Range samples, Range channels) const {
        const Image& input = task_.input;
        const Index width = channels.size();
        const auto copy = [&](Pixel from, Index count, float* out) {
            if (width == input.channels()) return std::copy_n(input.at(from), count * width, out);
            kernels_.pack_rows(input.at(from) + channels.begin, input.channels(), out, width, count,
                               width);
            return out + count * width;
        };
        float* out = to.at(to.first_pixel(row, 0));
        if (to.lines == input.lines && to.box.columns == input.box.columns) {
            copy(input.first_pixel(row, samples.begin), samples.size() * to.row_pixels(), out);
            return;
        }
        const Range columns = intersect(to.box.columns, held_.columns);
        for (Index sample = samples.begin; sample < samples.end; ++sample) {
            for (Index line = to.lines.begin; line < to.lines.end; ++line) {
                float* const end = out + to.line_stride();
                if (held_.lines.contains(line) && !columns.empty()) {
                    out = std::fill_n(out, (columns.begin - to.box.columns.begin) * width, 0.0F);
                    out = copy({row, sample, line, columns.begin}, columns.size(), out);
                }
                out = std::fill_n(out, end - out, 0.0F);
            }
        }
    }

    void list_offsets(const Image& source, const PixelBlock& block, Index width) {
        const Image& delta = task_.delta;
        pixels.resize(block.rows.size() * block.samples.size() * delta.row_pixels());
        auto next = pixels.begin();
        for (Index row = 0; row < block.rows.size(); ++row) {
            for (Index sample = 0; sample < block.samples.size(); ++sample) {
                for (Index line = 0; line < delta.lines.size(); ++line) {
                    const Index start = row * window_.rows.stride * source.row_stride() +
                                        sample * source.sample_stride() +
                                        line * window_.lines.stride * source.line_stride();
                    for (Index column = 0; column < delta.box.columns.size(); ++column)
                        *next++ = start + column * window_.columns.stride * width;
                }
            }
        }
        const std::vector<Index> positions = window_offsets(window_, source);
        const Index channels = task_.input.channels() / task_.groups;
        taps.resize(positions.size() * width);
        sums.resize(taps.size());
        for (Index position = 0, i = 0; position < std::ssize(positions); ++position) {
            for (Index channel = 0; channel < width; ++channel, ++i) {
                taps[i] = positions[position] + channel;
                sums[i] = (position * channels + channel) * delta.channels();
            }
        }
    }

    const ConvWeightGradient& task_;
    const SlidingWindow& window_;
    const Kernels& kernels_;
    Region held_;
    std::array<Index, 6> listed_{};  ///< the sizes that the tables are for
};

}  // namespace ganglion
