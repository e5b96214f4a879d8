#include "backend/activation.hpp"
#include "backend/channels.hpp"
#include "backend/pooling.hpp"
#include "backend/reference/reference_backend.hpp"
#include "backend/resample.hpp"
#include "partition/tree.hpp"

namespace ganglion {
namespace {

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

/// Calls body(pixel, channel, value). The channel counts from the box's first.
template <class Body>
void for_each_value(const Image& image, Body body) {
    for (Index sample = 0; sample < image.samples; ++sample) {
        for_each_pixel(image.region(), sample, [&](Pixel pixel) {
            for (Index channel = 0; channel < image.channels(); ++channel)
                body(pixel, channel, image.at(pixel)[channel]);
        });
    }
}

/// Calls body(tap, output) for each tap through which some output reads this input.
template <class Body>
void for_each_reader(const Sliding& axis, Index input, Body body) {
    for (Index tap = 0; tap < axis.kernel; ++tap) {
        const Index start = input + axis.padding - tap * axis.dilation;
        if (start % axis.stride == 0) body(tap, start / axis.stride);
    }
}

}  // namespace

void ReferenceBackend::compute(const ConvForward& task) {
    const std::vector<Index> offsets = window_offsets(task.window, task.input);
    const Index area = task.window.area();
    const Index channels = task.input.channels() / task.groups;
    const Index filters = task.output.channels() / task.groups;
    for_each_value(task.output, [&](Pixel pixel, Index filter, float& value) {
        const float* input =
            task.input.at(window_start(task.window, pixel)) + filter / filters * channels;
        const float* weights = task.weights + filter * channels * area;
        const auto add_tap = [&](float sum, Index tap) {
            return std::fma(weights[tap], input[offsets[tap % area] + tap / area], sum);
        };
        value = ordered_sum(channels * area, input_leaf, add_tap) + task.bias[filter];
    });
    activate_all(task.activation, task.output.data, task.output.data, task.output.size());
}

void ReferenceBackend::compute(const ConvInputGradient& task) {
    const SlidingWindow& window = task.window;
    const Index channels = task.input_gradient.channels() / task.groups;
    const Index filters = task.delta.channels() / task.groups;
    std::vector<std::pair<Index, const float*>> readers;  // a kernel position, and its output
    for_each_value(task.input_gradient, [&](Pixel in, Index channel, float& value) {
        if (channel == 0) {
            readers.clear();
            for_each_reader(window.rows, in.row, [&](Index y, Index row) {
                for_each_reader(window.lines, in.line, [&](Index z, Index line) {
                    for_each_reader(window.columns, in.column, [&](Index x, Index column) {
                        readers.emplace_back(window.position(y, z, x),
                                             task.delta.at({row, in.sample, line, column}));
                    });
                });
            });
        }
        const Index first_filter = channel / channels * filters + task.filters.begin;
        value = ordered_sum(task.filters.size(), task.grain, [&](float sum, Index i) {
            const Index filter = first_filter + i;
            const float* kernel =
                task.weights + (filter * channels + channel % channels) * window.area();
            for (const auto& [position, delta] : readers)
                sum = std::fma(kernel[position], delta[filter], sum);
            return sum;
        });
    });
}

void ReferenceBackend::compute(const ConvWeightGradient& task) {
    const std::vector<Index> offsets = window_offsets(task.window, task.input);
    const Index channels = task.input.channels() / task.groups;
    const Index filters = task.delta.channels();
    const Index taps = channels * task.window.area();
    for (Index i = 0; i < task.out.count; ++i) {
        const Index filter = i % filters;
        const Index tap = i / filters % (taps + 1);
        const Index channel = filter / (filters / task.groups) * channels + tap % channels;
        const Index offset = tap == taps ? 0 : offsets[tap / channels] + channel;
        const Range samples = task.out.leaf(i / filters / (taps + 1), task.delta.samples);
        task.out.sums[i] = ordered_sum(task.out.rows.size(), 1, [&](float sum, Index number) {
            const Region row = task.delta.region().with_rows(
                Range{number, number + 1}.shifted(task.out.rows.begin));
            for (Index sample = samples.begin; sample < samples.end; ++sample) {
                for_each_pixel(row, sample, [&](Pixel pixel) {
                    const float input =
                        tap == taps ? 1 : task.input.at(window_start(task.window, pixel))[offset];
                    sum = std::fma(input, task.delta.at(pixel)[filter], sum);
                });
            }
            return sum;
        });
    }
}

void ReferenceBackend::compute(const PoolForward& task) {
    for_each_value(task.output, [&](Pixel pixel, Index channel, float& /*value*/) {
        pool_value(task, pixel, channel);
    });
}

void ReferenceBackend::compute(const PoolBackward& task) {
    for_each_value(task.input_gradient, [&](Pixel pixel, Index channel, float& /*value*/) {
        unpool_value(task, pixel, channel, task.window.outputs(region_of(pixel)));
    });
}

void ReferenceBackend::compute(const Resample& task) {
    for (Index sample = 0; sample < task.to.samples; ++sample) {
        for_each_pixel(task.to.region(), sample, [&](Pixel pixel) { resample_pixel(task, pixel); });
    }
}

void ReferenceBackend::compute(const ChannelSums& task) {
    const Index width = 2 * task.x.channels();
    const Range rows = task.out.rows;
    for (Index leaf = 0; leaf * width < task.out.count; ++leaf) {
        std::vector<float> chains(rows.size() * width);
        for (Index row = rows.begin; row < rows.end; ++row) {
            add_channel_sums(task, pixels_of(task.x, row, task.out.leaf(leaf, task.x.samples)),
                             &chains[(row - rows.begin) * width]);
        }
        for (Index i = 0; i < width; ++i) {
            task.out.sums[leaf * width + i] = ordered_sum(
                rows.size(), 1, [&](float /*zero*/, Index row) { return chains[row * width + i]; });
        }
    }
}

void ReferenceBackend::compute(const ChannelMap& task) {
    map_channels(task, {0, task.x.size() / task.x.channels()});
    compute(ApplyActivation{task.activation, task.out, task.out, task.x.size()});
}

}  // namespace ganglion
