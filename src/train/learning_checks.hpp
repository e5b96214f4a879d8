#pragma once

// Refuses training that would run without an error, and yet could not learn what its job means it
// to. Each check throws a SettingError.

#include <ganglion/dataset.hpp>

#include "job/graph.hpp"

namespace ganglion {

/// Refuses a model that sees the tokens which it is to predict, and a norm that leaves nothing of
/// its input.
void check_model_can_learn(const Graph& model, const Dataset& train, const TrainOptions& options);

/// Refuses to train up to `last_step` if a cosine schedule has fallen to 0 before it.
void check_schedule_lasts(const TrainOptions& train, Index last_step);

}  // namespace ganglion
