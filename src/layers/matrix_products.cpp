#include "layers/matrix_products.hpp"

namespace ganglion {
namespace {

/// A factor that is a plain matrix, whose `terms` are cut into leaves of `leaf`.
ProductFactor matrix_factor(const View& values, Nest::Loop lines, Nest::Loop terms, Index leaf) {
    const Index length = std::min(leaf, terms.count);
    return {values, {lines}, {{length, terms.stride}}, length * terms.stride};
}

DenseBackward backward_task(const MatrixProducts& of, Range rows, const View& delta) {
    return {.shape = of.matrix.shape(),
            .rows = rows,
            .samples = of.samples,
            .grain = of.grain,
            .sample_grain = of.program.sample_grain(),
            .weights = {.value = of.weights},
            .input = of.input,
            .delta = delta};
}

}  // namespace

void add_output(const MatrixProducts& of, const View& bias, const View& output) {
    const auto [rows, inputs] = of.matrix.shape();
    const Index samples = of.samples;
    const Index leaf = of.layer.weights.input_grain;
    if (!of.layer.is_in_bfloat16()) {
        return of.program.add(DenseForward{.shape = {rows, inputs},
                                           .samples = samples,
                                           .weights = of.weights,
                                           .bias = bias ? bias : of.program.zeros(rows),
                                           .input = of.input,
                                           .output = output,
                                           .input_grain = leaf});
    }
    of.program.add(RoundedProduct{
        .left = matrix_factor(of.weights, {rows, of.matrix.order.width}, {inputs, 1}, leaf),
        .right = matrix_factor(of.input, {samples, 1}, {inputs, samples}, leaf),
        .terms = inputs,
        .out = {output, {{rows, samples}}},
        .bias = bias});
}

void add_input_gradient(const MatrixProducts& of, Range rows, const View& delta,
                        const View& gradient) {
    if (!of.layer.is_in_bfloat16()) {
        DenseBackward task = backward_task(of, rows, delta);
        task.input_gradient = gradient;
        task.postponed = rows.size();
        if (!of.layer.learns) task.input = {};  // which frees a frozen layer's input early
        return of.program.add(task);
    }
    const Index inputs = of.matrix.columns.size();
    const Index width = of.matrix.order.width;
    const Index samples = of.samples;
    const auto own_rows = [&](const View& all, Index columns, Index stride) {
        return matrix_factor(all.part(rows.begin * stride, rows.size() * stride), {columns, 1},
                             {rows.size(), stride}, of.grain);
    };
    of.program.add(RoundedProduct{.left = own_rows(of.weights, inputs, width),
                                  .right = own_rows(delta, samples, samples),
                                  .terms = rows.size(),
                                  .out = {gradient, {{inputs, samples}}}});
}

void add_weight_gradient(const MatrixProducts& of, Range rows, const View& delta,
                         const View& gradient) {
    if (!of.layer.is_in_bfloat16()) {
        DenseBackward task = backward_task(of, rows, delta);
        task.weights.gradient = gradient;
        return of.program.add(task);
    }
    const Index width = of.matrix.order.width;
    const Index samples = of.samples;
    const auto over_samples = [&](const View& all, Index lines) {
        return matrix_factor(all, {lines, samples}, {samples, 1}, of.program.long_sample_grain());
    };
    of.program.add(
        RoundedProduct{.left = over_samples(delta.from(rows.begin * samples), rows.size()),
                       .right = over_samples(of.input, of.matrix.columns.size()),
                       .terms = samples,
                       .out = {gradient.from(rows.begin * width), {{rows.size(), width}}}});
}

}  // namespace ganglion
