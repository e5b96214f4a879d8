#pragma once

// The three products of a dense layer's matrix, as instructions in either precision.

#include "program/builder.hpp"

namespace ganglion {

/// One matrix of a dense layer, and its inputs as [columns][samples].
struct MatrixProducts {
    ProgramBuilder& program;
    const GraphNode& layer;
    const MatrixBlock& matrix;
    View weights;
    View input;
    Index samples = program.samples();
    Index grain = layer.grain;  ///< the rows in a leaf
};

/// `output` is [rows][samples]. `bias` may be left out.
void add_output(const MatrixProducts& of, const View& bias, const View& output);

// In these two, `delta` is laid out as the output, and `rows` count from the matrix's first.

/// Sums some rows, which start at a leaf, into `gradient`. That is laid out as the input.
void add_input_gradient(const MatrixProducts& of, Range rows, const View& delta,
                        const View& gradient);
/// Writes some rows of `gradient`, which is laid out as the weights.
void add_weight_gradient(const MatrixProducts& of, Range rows, const View& delta,
                         const View& gradient);

}  // namespace ganglion
