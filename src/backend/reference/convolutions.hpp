#pragma once

// One output of each of a convolution's three products, in the reference arithmetic. The reference
// back end computes them all, and a spot check a few. read(array, offset) gives an operand's value.

#include <cmath>

#include "backend/image_tasks.hpp"

namespace ganglion {

/// Calls body(pixel) for the pixels of one sample in a region, by row, line and column.
template <class Body>
void for_each_pixel(const Region& region, Index sample, Body body) {
    for (Index row = region.rows.begin; row < region.rows.end; ++row) {
        for (Index line = region.lines.begin; line < region.lines.end; ++line) {
            for (Index column = region.columns.begin; column < region.columns.end; ++column)
                body(Pixel{row, sample, line, column});
        }
    }
}

/// A channel of a pixel, which is padding if it lies outside the image's box.
float value_or_padding(const Image& image, Pixel pixel, Index channel, auto& read) {
    const bool is_held = image.box.rows.contains(pixel.row) && image.lines.contains(pixel.line) &&
                         image.box.columns.contains(pixel.column);
    return is_held ? read(image.data, image.offset(pixel) + channel) : 0;
}

/// The positions of a kernel.
class WindowPixels {
public:
    explicit WindowPixels(const SlidingWindow& window) : window_(window) {
        const Region all{
            {0, window.rows.kernel}, {0, window.lines.kernel}, {0, window.columns.kernel}};
        for_each_pixel(all, 0, [&](Pixel tap) {
            steps_.push_back({tap.row * window.rows.dilation, 0, tap.line * window.lines.dilation,
                              tap.column * window.columns.dilation});
        });
    }

    /// The input that an output reads at a position.
    Pixel at(Pixel out, Index position) const {
        const Pixel start = window_start(window_, out);
        const Pixel step = steps_[position];
        return {start.row + step.row, out.sample, start.line + step.line,
                start.column + step.column};
    }

private:
    const SlidingWindow& window_;
    std::vector<Pixel> steps_;
};

/// The values before the activation function.
class ConvOutputs {
public:
    explicit ConvOutputs(const ConvForward& task) : task_(task) {}

    float at(Pixel pixel, Index filter, auto& read) const {
        const Index first_channel = filter / filters_ * channels_;
        const float sum = ordered_sum(channels_ * area_, input_leaf, [&](float before, Index tap) {
            const float weight = read(task_.weights, filter * channels_ * area_ + tap);
            const float input = value_or_padding(task_.input, inputs_.at(pixel, tap % area_),
                                                 first_channel + tap / area_, read);
            return std::fma(weight, input, before);
        });
        return sum + read(task_.bias, filter);
    }

private:
    const ConvForward& task_;
    WindowPixels inputs_{task_.window};
    Index area_ = task_.window.area();
    Index channels_ = task_.input.channels() / task_.groups;
    Index filters_ = task_.output.channels() / task_.groups;
};

class ConvInputGradients {
public:
    explicit ConvInputGradients(const ConvInputGradient& task) : task_(task) {}

    void go_to(Pixel in) {
        const SlidingWindow& window = task_.window;
        readers_.clear();
        for_each_reader(window.rows, in.row, [&](Index y, Index row) {
            for_each_reader(window.lines, in.line, [&](Index z, Index line) {
                for_each_reader(window.columns, in.column, [&](Index x, Index column) {
                    readers_.emplace_back(window.position(y, z, x),
                                          Pixel{row, in.sample, line, column});
                });
            });
        });
    }

    /// Of the latest pixel.
    float at(Index channel, auto& read) const {
        const Index first_filter = channel / channels_ * filters_ + task_.filters.begin;
        return ordered_sum(task_.filters.size(), task_.grain, [&](float sum, Index i) {
            const Index filter = first_filter + i;
            const Index kernel = (filter * channels_ + channel % channels_) * task_.window.area();
            for (const auto& [position, output] : readers_) {
                const float weight = read(task_.weights, kernel + position);
                sum = std::fma(weight, value_or_padding(task_.delta, output, filter, read), sum);
            }
            return sum;
        });
    }

private:
    /// Calls body(tap, output) for each tap through which some output reads this input.
    template <class Body>
    static void for_each_reader(const Sliding& axis, Index input, Body body) {
        for (Index tap = 0; tap < axis.kernel; ++tap) {
            const Index start = input + axis.padding - tap * axis.dilation;
            if (start % axis.stride == 0) body(tap, start / axis.stride);
        }
    }

    const ConvInputGradient& task_;
    Index channels_ = task_.input_gradient.channels() / task_.groups;
    Index filters_ = task_.delta.channels() / task_.groups;
    std::vector<std::pair<Index, Pixel>> readers_;  ///< a kernel position, and its output
};

class ConvWeightGradients {
public:
    explicit ConvWeightGradients(const ConvWeightGradient& task) : task_(task) {}

    /// `i` is a place in the task's sums.
    float at(Index i, auto& read) const {
        const Index filter = i % filters_;
        const Index tap = i / filters_ % (taps_ + 1);
        const Index channel = filter / (filters_ / task_.groups) * channels_ + tap % channels_;

        const Range samples = task_.out.leaf(i / filters_ / (taps_ + 1), task_.delta.samples);
        return ordered_sum(task_.out.rows.size(), 1, [&](float sum, Index number) {
            const Region row = task_.delta.region().with_rows(
                Range{number, number + 1}.shifted(task_.out.rows.begin));
            for (Index sample = samples.begin; sample < samples.end; ++sample) {
                for_each_pixel(row, sample, [&](Pixel pixel) {
                    const float input =
                        tap == taps_
                            ? 1
                            : value_or_padding(task_.input, inputs_.at(pixel, tap / channels_),
                                               channel, read);
                    sum = std::fma(input,
                                   read(task_.delta.data, task_.delta.offset(pixel) + filter), sum);
                });
            }
            return sum;
        });
    }

private:
    const ConvWeightGradient& task_;
    WindowPixels inputs_{task_.window};
    Index channels_ = task_.input.channels() / task_.groups;
    Index filters_ = task_.delta.channels();
    Index taps_ = channels_ * task_.window.area();
};

}  // namespace ganglion
