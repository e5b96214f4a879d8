#pragma once

#include "train/trainer_state.hpp"

namespace ganglion {

/// Collective. Runs the training loop until the run is finished or must stop, with its evaluations
/// and saves. It starts from a checkpoint if the options name one. Otherwise it first calls
/// `begin`, which may load the first weights.
FitResult fit(Trainer& trainer, const Data& data, const FitOptions& options,
              const std::function<void()>& begin = {});

}  // namespace ganglion
