#pragma once

#include "backend/backend.hpp"

namespace ganglion {

/// The permanent layout of a weight matrix: [panel of inputs][neuron][width], padded with zeros.
/// The backward pass streams through one panel at a time, and no step repacks the weights.
struct Panels {
    /// Four AVX-512 vectors: the widest register tile.
    static constexpr Index widest = 64;

    MatrixShape shape;
    Index count;
    Index width;

    explicit Panels(MatrixShape matrix)
        : shape(matrix),
          count(divide_up(matrix.columns, widest)),
          width(round_up(divide_up(matrix.columns, count), 16)) {}

    Range columns(Index panel) const {
        return {panel * width, std::min((panel + 1) * width, shape.columns)};
    }
    Index offset(Index panel, Index row) const { return (panel * shape.rows + row) * width; }

    /// The size includes room for a last vector of neurons that runs past the end.
    Index floats() const { return offset(count, 16); }
};

}  // namespace ganglion
