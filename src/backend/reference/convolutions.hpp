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

/// The values before the activation function.
class ConvOutputs {
public:
    explicit ConvOutputs(const ConvForward& task) : task_(task) {}

    float at(Pixel pixel, Index filter, auto& read) const {
        const Index input =
            task_.input.offset(window_start(task_.window, pixel)) + filter / filters_ * channels_;
        const float sum = ordered_sum(channels_ * area_, input_leaf, [&](float before, Index tap) {
            const float weight = read(task_.weights, filter * channels_ * area_ + tap);
            return std::fma(weight,
                            read(task_.input.data, input + offsets_[tap % area_] + tap / area_),
                            before);
        });
        return sum + read(task_.bias, filter);
    }

private:
    const ConvForward& task_;
    std::vector<Index> offsets_ = window_offsets(task_.window, task_.input);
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
                                          task_.delta.offset({row, in.sample, line, column}));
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
            for (const auto& [position, delta] : readers_) {
                const float weight = read(task_.weights, kernel + position);
                sum = std::fma(weight, read(task_.delta.data, delta + filter), sum);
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
    std::vector<std::pair<Index, Index>> readers_;  ///< a kernel position, and its output's offset
};

class ConvWeightGradients {
public:
    explicit ConvWeightGradients(const ConvWeightGradient& task) : task_(task) {}

    /// `i` is a place in the task's sums.
    float at(Index i, auto& read) const {
        const Index filter = i % filters_;
        const Index tap = i / filters_ % (taps_ + 1);
        const Index channel = filter / (filters_ / task_.groups) * channels_ + tap % channels_;
        const Index offset = tap == taps_ ? 0 : offsets_[tap / channels_] + channel;
        const Range samples = task_.out.leaf(i / filters_ / (taps_ + 1), task_.delta.samples);
        return ordered_sum(task_.out.rows.size(), 1, [&](float sum, Index number) {
            const Region row = task_.delta.region().with_rows(
                Range{number, number + 1}.shifted(task_.out.rows.begin));
            for (Index sample = samples.begin; sample < samples.end; ++sample) {
                for_each_pixel(row, sample, [&](Pixel pixel) {
                    const Index start = task_.input.offset(window_start(task_.window, pixel));
                    const float input = tap == taps_ ? 1 : read(task_.input.data, start + offset);
                    sum = std::fma(input,
                                   read(task_.delta.data, task_.delta.offset(pixel) + filter), sum);
                });
            }
            return sum;
        });
    }

private:
    const ConvWeightGradient& task_;
    std::vector<Index> offsets_ = window_offsets(task_.window, task_.input);
    Index channels_ = task_.input.channels() / task_.groups;
    Index filters_ = task_.delta.channels();
    Index taps_ = channels_ * task_.window.area();
};

}  // namespace ganglion
