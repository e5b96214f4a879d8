#pragma once

#include <ganglion/options.hpp>

#include "job/learning_rate.hpp"
#include "runtime/parameters.hpp"

namespace ganglion {

/// Steps count from 1.
Update update_rule(const TrainOptions& train, Index step, const LayerOptions& layer = {});
/// The same for each parameter, without weight decay where `train.decay` leaves it out.
std::vector<Update> update_rules(const TrainOptions& train, Index step,
                                 const ParameterStore& parameters);

/// With the defaults that depend on other options written out.
TrainOptions resolved(TrainOptions train, const Model& model);

}  // namespace ganglion
