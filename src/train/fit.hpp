#pragma once

#include "train/training.hpp"

namespace ganglion {

/// Collective. One launch of a run: it resumes, trains, evaluates, saves and stops. `begin` is
/// called if there is no checkpoint to start from, before anything is written.
FitResult fit(Training& training, const Data& data, const FitOptions& options,
              const std::function<void()>& begin = {});

}  // namespace ganglion
