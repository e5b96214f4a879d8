#pragma once

#include "partition/placement.hpp"

namespace ganglion {

/// The weights of a layer, without its biases.
Index weight_count(const GraphNode& layer);

/// The floats of a layer's parameters that a rank stores.
Index stored_parameters(const GraphNode& layer, const LayerPlacement& placed, int rank);

/// With few neurons on a CPU's rank, a dense layer's input gradient takes about as long to send as
/// to compute. It is then sent before the weights' turn, at the price of reading them once more.
inline bool sends_first(const GraphNode& layer, Index neurons) {
    return !layer.ghost() && neurons <= 128;
}

/// An estimate of what a rank allocates. `copies` counts each parameter's arrays: the values, and
/// any gradient and optimiser state.
double rank_bytes(const Graph& model, const Placement& placement, int rank, Index batch,
                  Index copies);

}  // namespace ganglion
