#include "backend/activation.hpp"
#include "backend/channels.hpp"
#include "backend/reference/reference_backend.hpp"
#include "partition/tree.hpp"

namespace ganglion {
namespace {

/// Calls body(row, sample, column, channel, value). The channel counts from the box's first.
template <class Body>
void for_each_value(const Image& image, Body body) {
    float* value = image.data;
    for (Index row = image.box.rows.begin; row < image.box.rows.end; ++row) {
        for (Index sample = 0; sample < image.samples; ++sample) {
            for (Index column = image.box.columns.begin; column < image.box.columns.end; ++column) {
                for (Index channel = 0; channel < image.channels(); ++channel)
                    body(row, sample, column, channel, *value++);
            }
        }
    }
}

/// Calls body(row, column) in row-major order.
template <class Body>
void for_each_pixel(Range rows, Range columns, Body body) {
    for (Index row = rows.begin; row < rows.end; ++row) {
        for (Index column = columns.begin; column < columns.end; ++column) body(row, column);
    }
}

}  // namespace

void ReferenceBackend::conv_forward(const ConvForward& task) {
    const Sliding down = Sliding::down(task.window);
    const Sliding across = Sliding::across(task.window);
    const Index area = task.window.kernel.size();
    const Index taps = task.input.channels() * area;
    for_each_value(
        task.output, [&](Index row, Index sample, Index column, Index filter, float& value) {
            value = ordered_sum(taps, input_leaf,
                                [&](float sum, Index tap) {
                                    const float* pixel = task.input.at(
                                        down.first_input(row) + tap % area / across.kernel, sample,
                                        across.first_input(column) + tap % across.kernel);
                                    return std::fma(task.weights[filter * taps + tap],
                                                    pixel[tap / area], sum);
                                }) +
                    task.bias[filter];
        });
    activate_all(task.activation, task.output.data, task.output.data, task.output.size());
}

void ReferenceBackend::conv_input_gradient(const ConvInputGradient& task) {
    const Sliding down = Sliding::down(task.window);
    const Sliding across = Sliding::across(task.window);
    const Index channels = task.input_gradient.channels();
    for_each_value(task.input_gradient, [&](Index row, Index sample, Index column, Index channel,
                                            float& value) {
        value = ordered_sum(task.filters.size(), task.grain, [&](float sum, Index i) {
            const Index filter = task.filters.begin + i;
            const float* kernel =
                task.weights + (filter * channels + channel) * task.window.kernel.size();
            for_each_pixel({0, down.kernel}, {0, across.kernel}, [&](Index y, Index x) {
                const Index above = row + down.padding - y;
                const Index left = column + across.padding - x;
                if (above % down.stride != 0 || left % across.stride != 0) return;
                sum = std::fma(
                    kernel[y * across.kernel + x],
                    task.delta.at(above / down.stride, sample, left / across.stride)[filter], sum);
            });
            return sum;
        });
    });
}

void ReferenceBackend::conv_weight_gradient(const ConvWeightGradient& task) {
    const Sliding down = Sliding::down(task.window);
    const Sliding across = Sliding::across(task.window);
    const Index channels = task.input.channels();
    const Index filters = task.delta.channels();
    const Index taps = channels * task.window.kernel.size();
    for (Index i = 0; i < std::ssize(task.out.sums); ++i) {
        const Index tap = i / filters % (taps + 1);
        const Index y = tap / channels / across.kernel;
        const Index x = tap / channels % across.kernel;
        const Range samples = task.out.leaf(i / filters / (taps + 1), task.delta.samples);
        task.out.sums[i] = ordered_sum(task.out.rows.size(), 1, [&](float sum, Index number) {
            const Index row = task.out.rows.begin + number;
            for_each_pixel(samples, task.delta.box.columns, [&](Index sample, Index column) {
                const float input =
                    tap == taps ? 1
                                : task.input.at(down.first_input(row) + y, sample,
                                                across.first_input(column) + x)[tap % channels];
                sum = std::fma(input, task.delta.at(row, sample, column)[i % filters], sum);
            });
            return sum;
        });
    }
}

void ReferenceBackend::pool_forward(const PoolForward& task) {
    const Sliding down = Sliding::down(task.window);
    const Sliding across = Sliding::across(task.window);
    for_each_value(
        task.output, [&](Index row, Index sample, Index column, Index channel, float& value) {
            float sum = 0;
            Index winner = -1;
            for_each_pixel(intersect(down.inputs(row), {0, task.input_shape.rows}),
                           intersect(across.inputs(column), {0, task.input_shape.columns}),
                           [&](Index y, Index x) {
                               const float input = task.input.at(y, sample, x)[channel];
                               sum += input;
                               if (winner >= 0 && input <= value) return;
                               if (winner >= 0 && value != value) return;
                               value = input;
                               winner = (y - down.first_input(row)) * across.kernel + x -
                                        across.first_input(column);
                           });
            if (task.winners == nullptr) {
                value = sum / static_cast<float>(task.window.kernel.size());
            } else {
                task.winners[&value - task.output.data] = static_cast<float>(winner);
            }
        });
}

void ReferenceBackend::pool_backward(const PoolBackward& task) {
    const Sliding down = Sliding::down(task.window);
    const Sliding across = Sliding::across(task.window);
    for_each_value(
        task.input_gradient, [&](Index y, Index sample, Index x, Index channel, float& value) {
            value = 0;
            for_each_pixel(
                intersect(down.outputs({y, y + 1}), task.delta.box.rows),
                intersect(across.outputs({x, x + 1}), task.delta.box.columns),
                [&](Index row, Index column) {
                    const float* delta = task.delta.at(row, sample, column) + channel;
                    const Index tap = (y - down.first_input(row)) * across.kernel + x -
                                      across.first_input(column);
                    if (task.winners == nullptr) {
                        value += *delta / static_cast<float>(task.window.kernel.size());
                    } else if (task.winners[delta - task.delta.data] == static_cast<float>(tap)) {
                        value += *delta;
                    }
                });
        });
    if (task.fused_derivative != Activation::identity)
        activate_all_backward(task.fused_derivative, task.saved, task.input_gradient.data,
                              task.input_gradient.size());
}

void ReferenceBackend::channel_sums(const ChannelSums& task) {
    const Index width = 2 * task.x.channels();
    const Range rows = task.out.rows;
    for (Index leaf = 0; leaf * width < std::ssize(task.out.sums); ++leaf) {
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

void ReferenceBackend::channel_map(const ChannelMap& task) {
    map_channels(task, {0, task.x.size() / task.x.channels()});
}

}  // namespace ganglion
