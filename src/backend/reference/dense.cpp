#include "backend/activation.hpp"
#include "backend/reference/reference_backend.hpp"
#include "partition/tree.hpp"

namespace ganglion {
namespace {

float dot(Index count, Index leaf, const float* a, Index a_stride, const float* b, Index b_stride) {
    return ordered_sum(count, leaf, [=](float sum, Index i) {
        return std::fma(a[i * a_stride], b[i * b_stride], sum);
    });
}

}  // namespace

void ReferenceBackend::compute(const DenseForward& task) {
    const auto [neurons, inputs] = task.shape;
    for (Index neuron = 0; neuron < neurons; ++neuron) {
        for (Index sample = 0; sample < task.samples; ++sample) {
            task.output[neuron * task.samples + sample] =
                dot(inputs, task.input_grain, task.weights + neuron * inputs, 1,
                    task.input + sample, task.samples) +
                task.bias[neuron];
        }
    }
    activate_all(task.activation, task.output, task.output, neurons * task.samples);
}

void ReferenceBackend::compute(const DenseBackward& task) {
    const Index inputs = task.shape.columns;
    const Index samples = task.samples;
    const float* first_weights = task.weights.value + task.rows.begin * inputs;
    const float* first_delta = task.delta + task.rows.begin * samples;
    for (Index input = 0; task.input_gradient != nullptr && input < inputs; ++input) {
        for (Index sample = 0; sample < samples; ++sample) {
            task.input_gradient[input * samples + sample] =
                dot(task.rows.size(), task.grain, first_weights + input, inputs,
                    first_delta + sample, samples);
        }
    }
    if (task.input_gradient != nullptr && task.fused_derivative != Activation::identity)
        activate_all_backward(task.fused_derivative, task.saved, task.input_gradient,
                              inputs * samples);
    for (Index neuron = task.rows.begin; neuron < task.weight_rows().end; ++neuron) {
        for (Index input = 0; input < inputs; ++input) {
            float gradient = dot(samples, task.sample_grain, task.delta + neuron * samples, 1,
                                 task.input + input * samples, 1);
            Slots weight = task.weights.at(neuron * inputs + input);
            if (task.update == nullptr) {
                *weight.gradient = gradient;
            } else {
                weight.gradient = &gradient;
                update_all(*task.update, weight, 1);
            }
        }
    }
}

void ReferenceBackend::compute(const SumSquares& task) {
    for (Index row = 0; row < task.shape.rows; ++row) {
        const float* values = task.matrix + row * task.order.width;
        task.sums[row] = dot(task.shape.columns, task.leaf, values, 1, values, 1);
    }
}

void ReferenceBackend::compute(const SumRows& task) {
    const Index rows = task.shape.rows;
    const Index columns = task.shape.columns;
    for (Index row = 0; row < rows; ++row) {
        task.parameter.gradient[row] = ordered_sum(columns, task.leaf, [&](float sum, Index i) {
            return sum + task.values[row * columns + i];
        });
    }
    if (task.update != nullptr) update_all(*task.update, task.parameter, rows);
}

}  // namespace ganglion
