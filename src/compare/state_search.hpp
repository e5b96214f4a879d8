#pragma once

// Finds the element in which a run's state differs from the one that a replay has computed. In the
// results, `a` is the run's value. Both functions are collective.

#include <ganglion/analysis.hpp>

#include "train/trainer_state.hpp"

namespace ganglion {

/// The first element that differs from the run's checkpoint of the present step.
std::optional<Difference> compare_with_checkpoint(const TrainerState& state,
                                                  const Path& checkpoint);

/// If one flipped bit would give the present state the `recorded` digest, finds it. That takes 32
/// hashes for each value, so it is not tried on a rank with over 2^29 of them. `written` is any
/// file of the run, which says which rank owned what.
std::optional<Difference> find_flipped_bit(const TrainerState& state, Digest recorded,
                                           const Path& written);

/// Such as "/layers/fc1/weight[3, 7], in layer fc1 on rank 2, is 0.5 and should be 0.25".
std::string describe_wrong_element(const Difference& found);

}  // namespace ganglion
