#include "backend/cuda/dense.hpp"
#include "backend/cuda/product.cuh"

namespace ganglion::gpu {
namespace {

Strided<true> by_terms(const float* data, Index stride, Index lines) {
    return {data, static_cast<unsigned>(stride), static_cast<unsigned>(lines)};
}

Strided<false> by_lines(const float* data, Index stride, Index lines) {
    return {data, static_cast<unsigned>(stride), static_cast<unsigned>(lines)};
}

}  // namespace

// Computes [neuron][sample], summing over the inputs.
void wide_forward(Device& device, const DenseForward& task) {
    multiply<128>(device, "a dense layer's forward kernel",
                  {task.shape.rows, task.samples, task.shape.columns, task.input_grain},
                  by_terms(task.weights, row_stride(task.shape), task.shape.rows),
                  by_lines(task.input, task.samples, task.samples), output_sink(task));
}

// Computes [input][sample], summing over the neurons.
void wide_input_gradient(Device& device, const DenseBackward& task) {
    const Index stride = row_stride(task.shape);
    multiply<128>(
        device, "a dense layer's input gradient kernel",
        {task.shape.columns, task.samples, task.rows.size(), task.grain},
        by_lines(task.weights.value + task.rows.begin * stride, stride, task.shape.columns),
        by_lines(task.delta + task.rows.begin * task.samples, task.samples, task.samples),
        input_gradient_sink(task));
}

// Computes [neuron][input], summing over the samples. The update takes about as long as the sums,
// so the tile is small enough for two resident blocks: one computes while the other waits for
// memory.
void wide_weight_gradient(Device& device, const DenseBackward& task) {
    const Index neurons = task.weight_rows().size();
    multiply<64>(device, "a dense layer's weight gradient kernel",
                 {neurons, task.shape.columns, task.samples, task.sample_grain},
                 by_terms(task.delta + task.rows.begin * task.samples, task.samples, neurons),
                 by_terms(task.input, task.samples, task.shape.columns),
                 weight_sink(task, task.rows.begin));
}

}  // namespace ganglion::gpu
