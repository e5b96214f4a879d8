#pragma once

#include <optional>
#include <string>

#include <ganglion/options.hpp>

#include "job/graph.hpp"

namespace ganglion {

/// If the replicas get uneven shares of a batch, returns advice on how to make them even.
std::optional<std::string> uneven_replicas(const TrainOptions& train, Index replicas);

/// A sentence that recommends `run.dense_split`, if a grid would make the step clearly faster on
/// this many ranks of a replica.
std::optional<std::string> grid_advice(const Graph& graph, int ranks, const RunOptions& run);

/// Says if `run.microbatch` is rounded down, or if there are too few microbatches for the stages.
std::optional<std::string> microbatch_advice(const Graph& graph, const RunOptions& run,
                                             const TrainOptions& train);

}  // namespace ganglion
