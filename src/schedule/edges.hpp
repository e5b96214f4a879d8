#pragma once

// The actions that carry a tensor along an Edge, and that add terms along it the other way.

#include "schedule/step_schedule.hpp"

namespace ganglion {

/// Copies the owners' values to the ranks that read them. The result may be `owned` itself. After a
/// butterfly, it holds the features of the rank's group as [feature][sample].
TensorId gather(StepSchedule& schedule, const Edge& edge, TensorId owned);

/// Like gather(), but the result has the layout that the connection reads.
TensorId gather_input(StepSchedule& schedule, const Connection& connection, TensorId written);

/// The tensors in which this rank leaves its terms of a connection's sum. The only one may be
/// `sum` itself.
TensorIds make_terms(StepSchedule& schedule, const Connection& connection, TensorId sum);

/// The adjoint of gather(): adds the terms of all ranks into `sum`, and may overwrite them. The
/// actions that `meanwhile` adds overlap with the messages.
void add_terms(
    StepSchedule& schedule, const Edge& edge, const TensorIds& terms, TensorId sum,
    const std::function<void()>& meanwhile = [] {});

}  // namespace ganglion
