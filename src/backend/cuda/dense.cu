// Chooses how a dense layer is computed, and hands `math = "fast"` to cuBLAS.

#include "backend/cuda/dense.hpp"
#include "backend/cuda/sinks.cuh"

namespace ganglion::gpu {
namespace {

/// Multiplies with cuBLAS into scratch memory, `most_rows` rows at a time. sink_at(row) returns the
/// sink for the piece that starts at `row`.
template <class SinkAt>
void fast_product(Device& device, const Cublas& cublas, MatrixShape shape, Index terms, Factor a,
                  Factor b, Index most_rows, SinkAt sink_at) {
    for (Index row = 0; row < shape.rows; row += most_rows) {
        const MatrixShape piece{std::min(most_rows, shape.rows - row), shape.columns};
        const Index stride = round_up(piece.columns, 4);
        float* const sums = device.scratch.floats(piece.rows * stride);
        cublas.multiply(piece, terms,
                        {a.data + row * (a.transposed ? 1 : a.stride), a.stride, a.transposed}, b,
                        sums, stride);
        join_parts(
            device,
            {sums, 1, 1, static_cast<unsigned>(piece.rows), static_cast<unsigned>(piece.columns)},
            sink_at(row));
    }
}

void fast_forward(Device& device, const Cublas& cublas, const DenseForward& task) {
    fast_product(device, cublas, {task.shape.rows, task.samples}, task.shape.columns,
                 {task.weights, row_stride(task.shape), false}, {task.input, task.samples, false},
                 task.shape.rows, [&](Index /*row*/) { return output_sink(task); });
}

/// SGD without momentum is weights = a * gradient + b * weights. Returns a and b, on the GPU. A
/// step that is cancelled has a = 0, but cuBLAS may still multiply that by a NaN. So its operands,
/// which are of no further use, become zeros.
const float* prepare_descent(Device& device, const DenseBackward& task) {
    constexpr Index threads = 256;
    float* const factors = device.scratch.floats(2);
    for_each(device, "the kernel of SGD's factors", threads, [=] __device__(Index thread) {
        const Update rule = *task.update;
        const float rate = rule.kind == Update::Kind::none ? 0 : rule.rate;
        if (thread == 0) {
            factors[0] = -rate * rule.scale;
            factors[1] = 1 - rate * rule.decay;
        }
        if (rule.kind != Update::Kind::none) return;
        for (Index i = thread; i < task.shape.rows * task.samples; i += threads)
            const_cast<float*>(task.delta.get())[i] = 0;
        for (Index i = thread; i < task.shape.columns * task.samples; i += threads)
            const_cast<float*>(task.input.get())[i] = 0;
    });
    return factors;
}

void fast_backward(Device& device, const Cublas& cublas, const DenseBackward& task) {
    MatrixShape shape{task.rows.size(), task.shape.columns};
    const Index stride = row_stride(task.shape);
    float* const weights = task.weights.value + task.rows.begin * stride;
    const Factor delta{task.delta + task.rows.begin * task.samples, task.samples, false};
    const Factor input{task.input, task.samples, true};
    if (task.input_gradient != nullptr) {
        fast_product(device, cublas, {shape.columns, task.samples}, shape.rows,
                     {weights, stride, true}, delta, shape.columns,
                     [&](Index /*row*/) { return input_gradient_sink(task); });
    }
    shape.rows = task.weight_rows().size();
    if (shape.rows == 0) return;
    if (task.update != nullptr && task.weights.first == nullptr) {
        return cublas.add_product(shape, task.samples, delta, input, weights, stride,
                                  prepare_descent(device, task));
    }
    constexpr Index piece_floats = Index{1} << 22;  // small enough for a large GPU's L2 cache
    fast_product(device, cublas, shape, task.samples, delta, input, divide_up(piece_floats, stride),
                 [&](Index row) { return weight_sink(task, task.rows.begin + row); });
}

}  // namespace

void CudaBackend::compute(const DenseForward& task) {
    if (cublas_) {
        fast_forward(device_, *cublas_, task);
    } else if (task.samples <= narrow_samples && task.input_grain % narrow_terms == 0) {
        narrow_forward(device_, task);
    } else {
        wide_forward(device_, task);
    }
    if (!is_fused(task.activation))
        compute(ApplyActivation{task.activation, task.output, task.output,
                                task.shape.rows * task.samples});
}

void CudaBackend::compute(const DenseBackward& task) {
    if (cublas_) {
        fast_backward(device_, *cublas_, task);
    } else if (task.samples <= narrow_samples && task.samples <= task.sample_grain) {
        narrow_backward(device_, task);
    } else {
        if (task.input_gradient != nullptr) wide_input_gradient(device_, task);
        if (!task.weight_rows().empty()) wide_weight_gradient(device_, task);
    }
    if (task.input_gradient != nullptr && !is_fused(task.fused_derivative))
        compute(ActivationGradient{task.fused_derivative, task.saved, task.input_gradient,
                                   task.shape.columns * task.samples});
}

}  // namespace ganglion::gpu
