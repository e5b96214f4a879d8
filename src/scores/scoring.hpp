#pragma once

// Scores a network on a whole dataset, with the same result on any number of ranks.

#include "scores/evaluator.hpp"

namespace ganglion {

/// Collective. Asks `interrupted` before each batch, and returns nothing as soon as that is true.
std::optional<Score> score(
    Evaluator& evaluator, const Dataset& data, Index least_batch,
    const std::function<bool()>& interrupted = [] { return false; });

/// The scores that follow from a loss and an accuracy, which is NaN if there is none.
Score brief_score(const ModelInterface& model, double loss, double accuracy);

/// The values of `train.monitor` that such data has a score for.
std::vector<Monitor> available_monitors(const ModelInterface& model, const Dataset& data);

}  // namespace ganglion
