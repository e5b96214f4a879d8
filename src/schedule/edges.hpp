#pragma once

// The actions that carry a tensor along an Edge, and its gradient back.

#include "schedule/step_schedule.hpp"

namespace ganglion {

/// Brings what a layer reads of its source's output. The result may be `written` itself.
TensorId gather_input(StepSchedule& schedule, const LayerPlacement& reader, TensorId written);

/// The tensors in which a layer leaves its terms of the input's gradient. The only one may be
/// `gradient` itself, which is the gradient of the source's output.
TensorIds gradient_terms(StepSchedule& schedule, const LayerPlacement& reader, TensorId gradient);

/// The adjoint of gather_input(): adds the terms of all ranks into `gradient`. The actions that
/// `meanwhile` adds overlap with the messages.
void scatter_gradient(StepSchedule& schedule, const Edge& edge, const TensorIds& terms,
                      TensorId gradient, const std::function<void()>& meanwhile);

}  // namespace ganglion
