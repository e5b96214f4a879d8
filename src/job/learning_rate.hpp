#pragma once

#include <ganglion/options.hpp>

namespace ganglion {

/// The rate that the warm-up and the schedule give a step. Steps count from 1.
float learning_rate(const TrainOptions& train, Index step);

}  // namespace ganglion
