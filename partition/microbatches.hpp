#pragma once

// How many samples a replica takes at a time. A microbatch is a subtree of the leaves of samples,
// so the tree over the microbatches' gradients finishes the sum that one pass would make.

#include <ganglion/options.hpp>

#include "job/graph.hpp"

namespace ganglion {

/// The size of the microbatches into which a replica cuts its `samples`. `setting` is
/// `run.microbatch`.
Index microbatch_size(const Graph& graph, Index setting, Index stages, Index samples,
                      Index sample_grain);

/// The samples that the first replica, which has the most, takes of a whole batch.
Index largest_share(const TrainOptions& train, Index replicas);

/// Throws a SettingError if `run.microbatch` cannot be kept to, and names one that can.
void check_microbatch(const Graph& graph, const RunOptions& run, const TrainOptions& train);

}  // namespace ganglion
