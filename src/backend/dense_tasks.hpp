#pragma once

// The tasks that a back end runs on matrices.

#include "backend/activation.hpp"
#include "backend/bfloat16.hpp"
#include "backend/update.hpp"
#include "base/arithmetic.hpp"

namespace ganglion {

/// A dense weight matrix: a row for each neuron. Its order in memory is the back end's choice.
struct MatrixShape {
    Index rows = 0;
    Index columns = 0;
};

/// How a back end lays out a matrix: in panels of `width` columns, each of which has every row.
struct MatrixOrder {
    Index width;
    Index panel_floats;

    constexpr Index at(Index row, Index column) const {
        return column / width * panel_floats + row * width + column % width;
    }
};

/// output = activation(weights * input + bias).
struct DenseForward {
    MatrixShape shape;
    Index samples;
    In weights;
    In bias;     ///< [rows]
    In input;    ///< [columns][samples]
    Out output;  ///< [rows][samples]
    Activation activation = Activation::identity;
    Index input_grain = input_leaf;

    static constexpr const char* name = "dense_forward";
    void operands(const OperandVisitor& visit) { visit.reads(weights, bias, input).writes(output); }
};

/// Computes the input and weight gradients for some rows of a dense layer.
struct DenseBackward {
    MatrixShape shape;
    Range rows;  ///< starts at a leaf boundary, and is summed as a tree of its own
    Index samples;
    Index grain;
    Index sample_grain;
    Slots weights;
    In input;              ///< [columns][samples]
    In delta;              ///< [shape.rows][samples]: the gradient before the activation
    Out input_gradient{};  ///< [columns][samples], from the weights as they were; may be null
    Operand<const Update> update{};  ///< fused update; if null, weights.gradient is stored
    Index postponed = 0;  ///< this many of the last rows get no weight gradient in this call
    Activation fused_derivative =
        Activation::identity;  ///< the previous layer's; applied to the input gradient
    In saved{};                ///< what that derivative needs

    /// The rows that get a weight gradient.
    Range weight_rows() const { return {rows.begin, rows.end - postponed}; }

    static constexpr const char* name = "dense_backward";
    void operands(const OperandVisitor& visit) {
        visit.reads(input, delta, saved).writes(input_gradient, weights.gradient);
        if (update == nullptr) visit.reads(weights.value);
        if (update != nullptr)
            visit.reads(update).updates(weights.value, weights.first, weights.second);
    }
};

/// The gradient of a parameter with one value for each row, such as a bias: the sum of
/// values[row][sample], in leaves of `leaf`.
struct SumRows {
    MatrixShape shape;
    Index leaf;
    StoredIn values;
    Slots parameter;
    Operand<const Update> update{};  ///< applied after the gradient is stored

    static constexpr const char* name = "sum_rows";
    void operands(const OperandVisitor& visit) {
        visit.reads(values, update)
            .writes(parameter.gradient)
            .updates(parameter.value, parameter.first, parameter.second);
    }
};

/// Sums the squares of each row, in leaves of `leaf`. The matrix has the back end's own order, or
/// else plain rows that are `order.width` apart.
struct SumSquares {
    MatrixShape shape;
    MatrixOrder order;
    Index leaf;
    In matrix;
    Out sums;

    static constexpr const char* name = "sum_squares";
    void operands(const OperandVisitor& visit) { visit.reads(matrix).writes(sums); }
};

}  // namespace ganglion
