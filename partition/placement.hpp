#pragma once

#include <vector>

#include <ganglion/options.hpp>

#include "job/resolve.hpp"
#include "partition/layout.hpp"
#include "partition/transfers.hpp"

namespace ganglion {

struct LayerPlacement {
    Layout reads;          ///< the input, with its ghosts
    Layout writes;         ///< the output, and its gradient
    Terms input_gradient;  ///< the pieces in which the backward pass leaves it
    Split owners;          ///< of the neurons, and so of the rows of each parameter
    Split blocks;          ///< of a ghost layer
    Split bands;  ///< of the output's rows, if it is split so; every rank then has all parameters
    Layout backward_reads;  ///< of a layer with windows: the output gradient, with its ghosts

    bool banded() const { return !bands.starts.empty(); }
};

/// Where everything lives: a pure function of a model and a rank count.
struct Placement {
    std::vector<LayerPlacement> layers;
    Split loss;  ///< the last layer's outputs, in whole leaves
};

Placement place(const Graph& model, int ranks, ConvSplit split = ConvSplit::automatic);

}  // namespace ganglion
