// Convolutions as implicit matrix products, whose operands are gathered in place.

#include <vector>

#include <ganglion/error.hpp>

#include "backend/along_axes.hpp"
#include "backend/cuda/gathered_product.cuh"
#include "backend/cuda/transpose.cuh"
#include "job/graph.hpp"

namespace ganglion::gpu {
namespace {

using SingleCopies = CopyWidths<1, 1>;
using QuadCopies = CopyWidths<4, 4>;

void require_small(std::initializer_list<Index> sizes) {
    if (std::max(sizes) <= size_limit) return;
    throw RunError(
        "a convolution has more than 2^31 values in one array on one GPU. Use more ranks, or a "
        "smaller batch");
}

Gathered gathered(const float* data, Index count, Walk lines, Walk terms, Adjacent adjacent) {
    return {data, lines, terms, static_cast<unsigned>(count), adjacent};
}

/// The offsets of pixels that are `step` apart, by row, sample, line and column.
Walk pixels(const Image& image, Index samples, AlongAxes count, AlongAxes step = {}) {
    return {{count.columns, step.columns * image.channels()},
            {count.lines, step.lines * image.line_stride()},
            {samples, image.sample_stride()},
            step.rows * image.row_stride()};
}

/// An image for a sum that takes all the taps of a channel before the next channel's.
struct ByChannel {
    Image first;  ///< has the offsets of channel 0
    Index channel_stride;
};

/// From [pixel][channel] to [channel][pixel].
struct IntoPlanes {
    const float* from;
    float* to;
    unsigned pixels;
    unsigned channels;

    __device__ float read(unsigned pixel, unsigned channel) const {
        return from[pixel * channels + channel];
    }
    __device__ void write(unsigned pixel, unsigned channel, float value) const {
        to[channel * pixels + pixel] = value;
    }
};

/// With 8 channels or more, each value of a window lies in a sector of its own, and gathering them
/// takes longer than multiplying. So a large product, of `terms` for each of `results`, first
/// copies the image to a plane for each channel.
ByChannel by_channel(Device& device, const Image& image, const SlidingWindow& window, Index results,
                     Index terms) {
    // This many multiply-adds on each multiprocessor repay the extra launch.
    constexpr Index worth_a_launch = Index{1} << 19;
    if (image.channels() < 8 || window.area() == 1 ||
        results * terms < worth_a_launch * device.processors)
        return {image, 1};
    Image plane = image;
    plane.data = device.operand_scratch.floats(image.size());
    plane.box.channels = {0, 1};
    transpose(device, "the copy of a convolution's channels", plane.size(), image.channels(),
              IntoPlanes{image.data, plane.data, static_cast<unsigned>(plane.size()),
                         static_cast<unsigned>(image.channels())});
    return {plane, plane.size()};
}

// Computes [pixel of the phase][channel], summing over filters and their taps.
Variant input_gradient_phase(const ConvInputGradient& task, const ByChannel& by_filter,
                             InputPhase y, InputPhase z, InputPhase x) {
    const Image& delta = by_filter.first;
    const Image& out = task.input_gradient;
    const SlidingWindow& window = task.window;
    const Index channels = out.channels() / task.groups;
    const Index filter_size = channels * window.area();
    const AlongAxes count{y.inputs, z.inputs, x.inputs};
    const Index all = count.rows * out.samples * count.lines * count.columns;
    const Index taps = y.taps * z.taps * x.taps;
    const Walk delta_terms({x.taps, -x.output_step * delta.channels()},
                           {z.taps, -z.output_step * delta.line_stride()},
                           {y.taps, -y.output_step * delta.row_stride()}, by_filter.channel_stride);
    const Walk weight_terms({x.taps, x.tap_step}, {z.taps, window.position(0, z.tap_step, 0)},
                            {y.taps, window.position(y.tap_step, 0, 0)}, filter_size);
    const Index first_delta = delta.offset({y.first_output, 0, z.first_output, x.first_output}) +
                              task.filters.begin * by_filter.channel_stride;
    const Index first_weight =
        task.filters.begin * filter_size + window.position(y.first_tap, z.first_tap, x.first_tap);
    return {make_factors(gathered(delta.data, all, pixels(delta, out.samples, count),
                                  delta_terms.from(first_delta), Adjacent::terms),
                         gathered(task.weights, channels, Walk::straight(window.area()),
                                  weight_terms.from(first_weight),
                                  taps < 8 ? Adjacent::lines : Adjacent::terms),
                         task.filters.size() * taps, task.grain * taps),
            all,
            pixels(out, out.samples, count, strides_of(window))
                .from(out.offset({y.first_input, 0, z.first_input, x.first_input}))};
}

// Computes [tap, and then the bias][filter] for `leaves` of `samples` each, summing over rows,
// samples, lines and columns.
Variant weight_gradient_leaves(const ConvWeightGradient& task, Index leaves, Index samples) {
    const Image& input = task.input;
    const Image& delta = task.delta;
    const SlidingWindow& window = task.window;
    const Index channels = input.channels() / task.groups;
    const Index taps = window.area() * channels;
    const Index leaf = samples * delta.row_pixels();
    const Pixel first = delta.first_pixel(task.out.rows.begin, 0);
    const Walk tap_offsets({channels, 1},
                           {window.columns.kernel, window.columns.dilation * input.channels()},
                           {window.lines.kernel, window.lines.dilation * input.line_stride()},
                           window.rows.dilation * input.row_stride());
    const Walk windows = pixels(input, samples, counts_of(delta), strides_of(window))
                             .from(input.offset(window_start(window, first)));
    const Walk outputs = pixels(delta, samples, counts_of(delta)).from(delta.offset(first));
    return {make_factors(gathered(input.data, taps, tap_offsets, windows, Adjacent::lines),
                         gathered(delta.data, delta.channels() / task.groups, Walk::straight(1),
                                  outputs, Adjacent::lines),
                         task.out.rows.size() * leaf, leaf),
            taps + 1, Walk::straight(delta.channels()), leaves};
}

/// Its rows are a filter's weights in the parameter's order, and then the bias. Its columns are the
/// filters.
struct IntoParameters {
    ConvGradientCopy task;
    Walk tap_offset;
    unsigned taps;

    __device__ float read(unsigned tap, unsigned filter) const {
        return task.sums[(tap < taps ? tap_offset(tap) : taps * task.filters) + filter];
    }
    __device__ void write(unsigned tap, unsigned filter, float value) const {
        *(tap < taps ? task.weights + (filter * taps + tap) : task.bias + filter) = value;
    }
};

}  // namespace

// Computes [pixel][filter] for each group, summing over channels and kernel positions.
void CudaBackend::compute(const ConvForward& task) {
    const Image& out = task.output;
    const SlidingWindow& window = task.window;
    const Index channels = task.input.channels() / task.groups;
    const Index filters = out.channels() / task.groups;
    const Index count = out.size() / out.channels();
    const Index taps = channels * window.area();
    require_small({task.input.size(), out.size(), out.channels() * taps});
    const auto [input, channel_stride] = by_channel(device_, task.input, window, out.size(), taps);
    const Pixel first = window_start(window, out.first_pixel(out.box.rows.begin, 0));
    const Walk tap_offsets({window.columns.kernel, window.columns.dilation * input.channels()},
                           {window.lines.kernel, window.lines.dilation * input.line_stride()},
                           {window.rows.kernel, window.rows.dilation * input.row_stride()},
                           channel_stride);
    const Walk windows = pixels(input, out.samples, counts_of(out), strides_of(window));
    const Variant whole{
        make_factors(gathered(input.data, count, windows, tap_offsets.from(input.offset(first)),
                              Adjacent::terms),
                     gathered(task.weights, filters, Walk::straight(taps), Walk::straight(1),
                              Adjacent::terms),
                     taps, input_leaf),
        count, Walk::straight(out.channels())};
    multiply_gathered<SingleCopies>(
        device_, "a convolution's forward kernel", {&whole, 1},
        {task.groups, {channels * channel_stride, filters * taps, filters}},
        {out.data, task.bias, fused_part(task.activation)});
    if (!is_fused(task.activation))
        compute(ApplyActivation{task.activation, out.data, out.data, out.size()});
}

void CudaBackend::compute(const ConvInputGradient& task) {
    const Image& out = task.input_gradient;
    const SlidingWindow& window = task.window;
    const Index channels = out.channels() / task.groups;
    const Index filters = task.delta.channels() / task.groups;
    require_small({task.delta.size(), out.size()});
    const AlongAxes stride = strides_of(window);
    const Index mean_taps = divide_up(window.area(), stride.rows * stride.lines * stride.columns);
    const ByChannel delta =
        by_channel(device_, task.delta, window, out.size(), task.filters.size() * mean_taps);
    std::vector<Variant> phases;
    window.for_each_phase(out.region(), [&](InputPhase y, InputPhase z, InputPhase x) {
        phases.push_back(input_gradient_phase(task, delta, y, z, x));
    });
    const Strides group{filters * delta.channel_stride, filters * channels * window.area(),
                        channels};
    for (std::size_t done = 0; done < phases.size(); done += most_variants) {
        multiply_gathered<SingleCopies>(
            device_, "a convolution's input gradient kernel",
            {&phases[done], std::min(most_variants, phases.size() - done)}, {task.groups, group},
            {out.data});
    }
}

void CudaBackend::compute(const ConvWeightGradient& task) {
    const Image& input = task.input;
    const Image& delta = task.delta;
    const Index channels = input.channels() / task.groups;
    const Index filters = delta.channels() / task.groups;
    const Index grain = std::min(task.out.sample_grain, delta.samples);
    const Index width = (task.window.area() * channels + 1) * delta.channels();
    require_small({input.size(), delta.size(), divide_up(delta.samples, grain) * width});
    std::vector leaves{weight_gradient_leaves(task, delta.samples / grain, grain)};
    if (delta.samples % grain > 0)
        leaves.push_back(weight_gradient_leaves(task, 1, delta.samples % grain));
    const Batches batches{task.groups,
                          {channels, filters, filters},
                          {grain * input.sample_stride(), grain * delta.sample_stride(), width}};
    const bool quads =
        channels % 4 == 0 && filters % 4 == 0 && Quad::fits(input.data) && Quad::fits(delta.data);
    (quads ? multiply_gathered<QuadCopies>
           : multiply_gathered<SingleCopies>)(device_, "a convolution's weight gradient kernel",
                                              leaves, batches, {task.out.sums.get()});
}

void CudaBackend::compute(const ConvGradientCopy& task) {
    const Index taps = task.channels * task.area;
    const Walk tap_offset({task.area, task.channels * task.filters}, {}, {}, task.filters);
    transpose(device_, "the copy of a convolution's gradient",
              task.bias != nullptr ? taps + 1 : taps, task.filters,
              IntoParameters{task, tap_offset, static_cast<unsigned>(taps)});
}

}  // namespace ganglion::gpu
