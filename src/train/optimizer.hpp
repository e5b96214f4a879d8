#pragma once

#include <ganglion/options.hpp>

#include "backend/update.hpp"

namespace ganglion {

/// Steps count from 1.
float learning_rate(const TrainOptions& train, Index step);
Update update_rule(const TrainOptions& train, Index step);

/// With the defaults that depend on other options written out.
TrainOptions resolved(TrainOptions train);

}  // namespace ganglion
