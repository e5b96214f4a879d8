#pragma once

#include "schedule/step_schedule.hpp"

namespace ganglion {

/// Lists all that one rank does in a step. `rank` is its rank in the launch.
std::unique_ptr<StepSchedule> schedule_step(const Graph& graph, const Placement& placement,
                                            int rank, BackendKind backend, const StepGoal& goal);

/// How the ranks of a stage share the last layer's outputs, where the loss reads them.
inline TreeShape loss_tree_shape(const Graph& graph, const Placement& placement) {
    return {&placement.loss.owners, 1, graph.layers.back().grain};
}

/// An estimate of what a rank allocates for a schedule: its parameters, the optimiser's state, its
/// tensors and the buffers of its messages.
double schedule_bytes(const StepSchedule& schedule);

}  // namespace ganglion
