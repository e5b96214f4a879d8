// A dense layer's three products, in tiles.

#include <ganglion/error.hpp>

#include "backend/cuda/dense.hpp"
#include "backend/cuda/product.cuh"

namespace ganglion::gpu {
namespace {

StridedMatrix by_terms(const float* data, Index stride, Index lines) {
    // A copy counts the bytes between two lines in 32 bits.
    if (stride >= Index{1} << 30) {
        throw RunError(
            "a dense layer has 2^30 inputs or samples on one GPU, or more. Use more ranks, or a "
            "smaller batch");
    }
    return {data, static_cast<unsigned>(stride), 1, static_cast<unsigned>(lines), Adjacent::terms};
}

StridedMatrix by_lines(const float* data, Index stride, Index lines) {
    return {data, 1, static_cast<unsigned>(stride), static_cast<unsigned>(lines), Adjacent::lines};
}

bool has_quads(const StridedMatrix& operand) {
    return operand.line_stride == 1 && operand.term_stride % 4 == 0 && Quad::fits(operand.data);
}

/// Uses the `Best` copies if the operands allow them.
template <class Best, class Sink>
void multiply_matrices(Device& device, const char* name, const StridedMatrix& left,
                       const StridedMatrix& right, Index terms, Index leaf, const Sink& sink) {
    const Factors<StridedMatrix> factors = make_factors(left, right, terms, leaf);
    const Product product{left.lines, right.lines, factors.terms, factors.leaf};
    if ((Best::left == 1 || has_quads(left)) && (Best::right == 1 || has_quads(right)))
        return multiply<128, Best>(device, name, product, factors, sink);
    multiply<64, CopyWidths<1, 1>>(device, name, product, factors, sink);
}

}  // namespace

// Computes [neuron][sample], summing over the inputs.
void wide_forward(Device& device, const DenseForward& task) {
    multiply_matrices<CopyWidths<1, 4>>(
        device, "a dense layer's forward kernel",
        by_terms(task.weights, row_stride(task.shape), task.shape.rows),
        by_lines(task.input, task.samples, task.samples), task.shape.columns, task.input_grain,
        output_sink(task));
}

// Computes [input][sample], summing over the neurons.
void wide_input_gradient(Device& device, const DenseBackward& task) {
    const Index stride = row_stride(task.shape);
    multiply_matrices<CopyWidths<4, 4>>(
        device, "a dense layer's input gradient kernel",
        by_lines(task.weights.value + task.rows.begin * stride, stride, task.shape.columns),
        by_lines(task.delta + task.rows.begin * task.samples, task.samples, task.samples),
        task.rows.size(), task.grain, input_gradient_sink(task));
}

// Computes [neuron][input], summing over the samples.
void wide_weight_gradient(Device& device, const DenseBackward& task) {
    const float* const delta = task.delta + task.rows.begin * task.samples;
    multiply_matrices<CopyWidths<1, 1>>(device, "a dense layer's weight gradient kernel",
                                        by_terms(delta, task.samples, task.weight_rows().size()),
                                        by_terms(task.input, task.samples, task.shape.columns),
                                        task.samples, task.sample_grain,
                                        weight_sink(task, task.rows.begin));
}

}  // namespace ganglion::gpu
