#pragma once

#include "partition/placement.hpp"

namespace ganglion {

/// The weights of a layer, without its biases.
Index weight_count(const ResolvedLayer& layer);

/// The floats of a layer's parameters that a rank stores.
Index stored_parameters(const ResolvedLayer& layer, const LayerPlacement& placed, int rank);

/// An estimate of what a rank allocates. `copies` counts each parameter's arrays: the values, and
/// any gradient and optimiser state.
double rank_bytes(const ResolvedModel& model, const Placement& placement, int rank, Index batch,
                  Index copies);

}  // namespace ganglion
