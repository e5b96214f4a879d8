#pragma once

#include <ganglion/options.hpp>

namespace ganglion {

/// Whether a schedule falls to `min_lr` over `schedule_steps`, and so needs a length.
constexpr bool decays_to_its_end(Schedule schedule) {
    return schedule == Schedule::cosine || schedule == Schedule::linear;
}

/// The rate that the warm-up and the schedule give a step. Steps count from 1.
float learning_rate(const TrainOptions& train, Index step);

}  // namespace ganglion
