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
    const float* bias = nullptr;  ///< for each column
    Activation activation = Activation::identity;

    __device__ Held fetch(Place place) const {
        return bias != nullptr ? Quad::load(bias + place.column, place.count) : Quad{};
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

/// The offsets of pixels by row, sample and column, starting at (row, column), `step` apart.
Walk pixels(const Image& image, Index row, Index column, Index samples, Index columns,
            Extent step) {
    return {{columns, step.columns * image.channels()},
            {samples, image.sample_stride()},
            step.rows * image.row_stride(),
            (row - image.box.rows.begin) * image.row_stride() +
                (column - image.box.columns.begin) * image.channels()};
}

/// The inputs along one axis that are whole strides apart, and so meet the same kernel taps.
struct Phase {
    Index first_input;
    Index inputs;
    Index first_tap;
    Index taps;
    Index first_output;  ///< which reads the first input through the first tap

    Phase(Sliding sliding, Range all, Index number)
        : first_input(all.begin + number),
          inputs(divide_up(all.end - first_input, sliding.stride)),
          first_tap((first_input + sliding.padding) % sliding.stride),
          taps(divide_up(sliding.kernel - first_tap, sliding.stride)),
          first_output((first_input + sliding.padding) / sliding.stride) {}
};

// Computes [pixel of the phase][channel], summing over filters, kernel rows and kernel columns.
void input_gradient_phase(Device& device, const ConvInputGradient& task, Phase down, Phase across) {
    const Image& delta = task.delta;
    const Image& out = task.input_gradient;
    const SlidingWindow& window = task.window;
    const Index area = window.kernel.size();
    const Index count = down.inputs * out.samples * across.inputs;
    const Index taps = down.taps * across.taps;
    convolve(
        device, "a convolution's input gradient kernel",
        {count, out.channels(), task.filters.size() * taps, task.grain * std::max<Index>(taps, 1)},
        gathered(
            delta.data,
            pixels(delta, down.first_output, across.first_output, out.samples, across.inputs, 1),
            {{across.taps, -delta.channels()},
             {down.taps, -delta.row_stride()},
             1,
             task.filters.begin},
            count),
        gathered(task.weights, Walk::straight(area),
                 {{across.taps, window.stride.columns},
                  {down.taps, window.stride.rows * window.kernel.columns},
                  out.channels() * area,
                  task.filters.begin * out.channels() * area +
                      down.first_tap * window.kernel.columns + across.first_tap},
                 out.channels()),
        {out.data, pixels(out, down.first_input, across.first_input, out.samples, across.inputs,
                          window.stride)});
}

// Computes [tap, and then the bias][filter], summing over rows, samples and columns. All of
// `leaves` must have the same number of samples.
void weight_gradient_leaves(Device& device, const ConvWeightGradient& task, Range leaves) {
    const Image& input = task.input;
    const Image& delta = task.delta;
    const Range rows = task.out.rows;
    const Range samples = task.out.leaf(leaves.begin, delta.samples);
    const Range columns = delta.box.columns;
    const Index row_taps = task.window.kernel.columns * input.channels();
    const Index taps = task.window.kernel.rows * row_taps;
    const Index filters = delta.channels();
    const Index leaf = samples.size() * columns.size();
    const Index width = (taps + 1) * filters;
    require_small({input.size(), delta.size(), width});
    convolve(device, "a convolution's weight gradient kernel",
             {taps + 1, filters, rows.size() * leaf, leaf, leaves.size()},
             gathered(input.data + samples.begin * input.sample_stride(),
                      {{row_taps, 1}, {1, 0}, input.row_stride()},
                      pixels(input, Sliding::down(task.window).first_input(rows.begin),
                             Sliding::across(task.window).first_input(columns.begin),
                             samples.size(), columns.size(), task.window.stride),
                      taps, samples.size() * input.sample_stride()),
             gathered(delta.data + samples.begin * delta.sample_stride(), Walk::straight(1),
                      pixels(delta, rows.begin, columns.begin, samples.size(), columns.size(), 1),
                      filters, samples.size() * delta.sample_stride()),
             {task.out.sums.data() + leaves.begin * width, Walk::straight(filters), width});
}

}  // namespace

// Computes [pixel][filter], summing over channels, kernel rows and kernel columns.
void CudaBackend::conv_forward(const ConvForward& task) {
    const Image& input = task.input;
    const Image& out = task.output;
    const Extent kernel = task.window.kernel;
    const Index filters = out.channels();
    const Index count = out.size() / filters;
    const Index taps = input.channels() * kernel.size();
    require_small({input.size(), out.size(), filters * taps});
    convolve(
        device_, "a convolution's forward kernel", {count, filters, taps, input_leaf},
        gathered(input.data,
                 pixels(input, Sliding::down(task.window).first_input(out.box.rows.begin),
                        Sliding::across(task.window).first_input(out.box.columns.begin),
                        out.samples, out.box.columns.size(), task.window.stride),
                 {{kernel.columns, input.channels()}, {kernel.rows, input.row_stride()}, 1}, count),
        gathered(task.weights, Walk::straight(taps), Walk::straight(1), filters),
        {out.data, Walk::straight(filters), 0, task.bias, fused_part(task.activation)});
    if (!is_fused(task.activation)) activate(task.activation, out.data, out.data, out.size());
}

void CudaBackend::conv_input_gradient(const ConvInputGradient& task) {
    const Box& box = task.input_gradient.box;
    require_small({task.delta.size(), task.input_gradient.size()});
    for (Index y = 0; y < std::min(task.window.stride.rows, box.rows.size()); ++y) {
        for (Index x = 0; x < std::min(task.window.stride.columns, box.columns.size()); ++x) {
            input_gradient_phase(device_, task, {Sliding::down(task.window), box.rows, y},
                                 {Sliding::across(task.window), box.columns, x});
        }
    }
}

void CudaBackend::conv_weight_gradient(const ConvWeightGradient& task) {
    const Index whole = task.delta.samples / task.out.sample_grain;
    if (whole > 0) weight_gradient_leaves(device_, task, {0, whole});
    if (task.delta.samples % task.out.sample_grain > 0)
        weight_gradient_leaves(device_, task, {whole, whole + 1});
}

}  // namespace ganglion::gpu
