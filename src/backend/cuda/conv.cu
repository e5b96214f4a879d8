// Convolutions as implicit matrix products, whose operands are gathered in place.

#include <ganglion/error.hpp>

#include "backend/cuda/product.cuh"
#include "job/graph.hpp"

namespace ganglion::gpu {
namespace {

/// Writes each row of a product at its own offset, with its columns contiguous.
struct ScatterSink {
    using Held = Quad;

    float* data;
    Walk row_offset;
    Index batch_stride = 0;
    const float* bias = nullptr;  ///< for each column; its batches are as far apart as the data's
    Activation activation = Activation::identity;

    __device__ Held fetch(Place place) const {
        return bias != nullptr
                   ? Quad::load(bias + place.batch * batch_stride + place.column, place.count)
                   : Quad{};
    }
    __device__ void put(Place place, const Quad& sums, const Held& added) const {
        fused_activation(activation, sums + added)
            .store(data + place.batch * batch_stride + row_offset(place.row) + place.column,
                   place.count);
    }
};

void convolve(Device& device, const char* name, const Product& product, const Gathered& left,
              const Gathered& right, const ScatterSink& sink) {
    multiply<64>(device, name, product, left, right, sink);
}

void require_small(std::initializer_list<Index> sizes) {
    if (std::max(sizes) <= size_limit) return;
    throw RunError(
        "a convolution has more than 2^31 values in one array on one GPU. Use more ranks, or a "
        "smaller batch");
}

Gathered gathered(const float* data, Walk lines, Walk terms, Index count, Index batch_stride = 0) {
    return {data, lines, terms, static_cast<unsigned>(count), static_cast<unsigned>(batch_stride)};
}

/// A count, or a distance, along each axis of an image.
struct Steps {
    Index rows = 1;
    Index lines = 1;
    Index columns = 1;
};

Steps strides_of(const SlidingWindow& window) {
    return {window.rows.stride, window.lines.stride, window.columns.stride};
}

Steps counts_of(const Image& image) {
    return {image.box.rows.size(), image.lines.size(), image.box.columns.size()};
}

/// The offsets of pixels by row, sample, line and column, from `first` on and `step` apart.
Walk pixels(const Image& image, Pixel first, Index samples, Steps count, Steps step = {}) {
    return {{count.columns, step.columns * image.channels()},
            {count.lines, step.lines * image.line_stride()},
            {samples, image.sample_stride()},
            step.rows * image.row_stride(),
            image.offset(first)};
}

// Computes [pixel of the phase][channel] for each group, summing over filters and their taps.
void input_gradient_phase(Device& device, const ConvInputGradient& task, InputPhase y, InputPhase z,
                          InputPhase x) {
    const Image& delta = task.delta;
    const Image& out = task.input_gradient;
    const SlidingWindow& window = task.window;
    const Index channels = out.channels() / task.groups;
    const Index filters = delta.channels() / task.groups;
    const Index filter_size = channels * window.area();
    const Steps count{y.inputs, z.inputs, x.inputs};
    const Index all = count.rows * out.samples * count.lines * count.columns;
    const Index taps = y.taps * z.taps * x.taps;
    const Walk delta_terms({x.taps, -x.output_step * delta.channels()},
                           {z.taps, -z.output_step * delta.line_stride()},
                           {y.taps, -y.output_step * delta.row_stride()}, 1, task.filters.begin);
    const Walk weight_terms(
        {x.taps, x.tap_step}, {z.taps, window.position(0, z.tap_step, 0)},
        {y.taps, window.position(y.tap_step, 0, 0)}, filter_size,
        task.filters.begin * filter_size + window.position(y.first_tap, z.first_tap, x.first_tap));
    const Pixel first_output{y.first_output, 0, z.first_output, x.first_output};
    const Pixel first_input{y.first_input, 0, z.first_input, x.first_input};
    convolve(
        device, "a convolution's input gradient kernel",
        {all, channels, task.filters.size() * taps, task.grain * std::max<Index>(taps, 1),
         task.groups},
        gathered(delta.data, pixels(delta, first_output, out.samples, count), delta_terms, all,
                 filters),
        gathered(task.weights, Walk::straight(window.area()), weight_terms, channels,
                 filters * filter_size),
        {out.data, pixels(out, first_input, out.samples, count, strides_of(window)), channels});
}

// Computes [tap, and then the bias][filter], summing over rows, samples, lines and columns. All of
// `leaves` must have the same number of samples. A launch's batches are the leaves, or else the
// groups of one leaf.
void weight_gradient_leaves(Device& device, const ConvWeightGradient& task, Range leaves) {
    const Image& input = task.input;
    const Image& delta = task.delta;
    const SlidingWindow& window = task.window;
    const Range samples = task.out.leaf(leaves.begin, delta.samples);
    const Index channels = input.channels() / task.groups;
    const Index filters = delta.channels() / task.groups;
    const Index taps = window.area() * channels;
    const Index leaf = samples.size() * delta.row_pixels();
    const Index width = (taps + 1) * delta.channels();
    require_small({input.size(), delta.size(), width});
    const bool grouped = task.groups > 1;
    const Pixel first = delta.first_pixel(task.out.rows.begin, samples.begin);
    const Walk tap_offsets({channels, 1},
                           {window.columns.kernel, window.columns.dilation * input.channels()},
                           {window.lines.kernel, window.lines.dilation * input.line_stride()},
                           window.rows.dilation * input.row_stride());
    convolve(device, "a convolution's weight gradient kernel",
             {taps + 1, filters, task.out.rows.size() * leaf, leaf,
              grouped ? task.groups : leaves.size()},
             gathered(input.data, tap_offsets,
                      pixels(input, window_start(window, first), samples.size(), counts_of(delta),
                             strides_of(window)),
                      taps, grouped ? channels : samples.size() * input.sample_stride()),
             gathered(delta.data, Walk::straight(1),
                      pixels(delta, first, samples.size(), counts_of(delta)), filters,
                      grouped ? filters : samples.size() * delta.sample_stride()),
             {task.out.sums.data() + leaves.begin * width, Walk::straight(delta.channels()),
              grouped ? filters : width});
}

}  // namespace

// Computes [pixel][filter] for each group, summing over channels and kernel positions.
void CudaBackend::conv_forward(const ConvForward& task) {
    const Image& input = task.input;
    const Image& out = task.output;
    const SlidingWindow& window = task.window;
    const Index channels = input.channels() / task.groups;
    const Index filters = out.channels() / task.groups;
    const Index count = out.size() / out.channels();
    const Index taps = channels * window.area();
    require_small({input.size(), out.size(), out.channels() * taps});
    const Pixel first = window_start(window, out.first_pixel(out.box.rows.begin, 0));
    const Walk tap_offsets({window.columns.kernel, window.columns.dilation * input.channels()},
                           {window.lines.kernel, window.lines.dilation * input.line_stride()},
                           {window.rows.kernel, window.rows.dilation * input.row_stride()}, 1);
    convolve(
        device_, "a convolution's forward kernel", {count, filters, taps, input_leaf, task.groups},
        gathered(input.data, pixels(input, first, out.samples, counts_of(out), strides_of(window)),
                 tap_offsets, count, channels),
        gathered(task.weights, Walk::straight(taps), Walk::straight(1), filters, filters * taps),
        {out.data, Walk::straight(out.channels()), filters, task.bias,
         fused_part(task.activation)});
    if (!is_fused(task.activation)) activate(task.activation, out.data, out.data, out.size());
}

void CudaBackend::conv_input_gradient(const ConvInputGradient& task) {
    require_small({task.delta.size(), task.input_gradient.size()});
    task.window.for_each_phase(task.input_gradient.region(),
                               [&](InputPhase y, InputPhase z, InputPhase x) {
                                   input_gradient_phase(device_, task, y, z, x);
                               });
}

void CudaBackend::conv_weight_gradient(const ConvWeightGradient& task) {
    const Index together = task.groups > 1 ? 0 : task.delta.samples / task.out.sample_grain;
    if (together > 0) weight_gradient_leaves(device_, task, {0, together});
    for (Index leaf = together; leaf * task.out.sample_grain < task.delta.samples; ++leaf)
        weight_gradient_leaves(device_, task, {leaf, leaf + 1});
}

}  // namespace ganglion::gpu
