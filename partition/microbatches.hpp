#pragma once

// How many samples a replica takes at a time. A microbatch is a subtree of the leaves of samples,
// so adding the microbatches' gradients in the tree gives the same bits as one whole batch.

#include <ganglion/options.hpp>

#include "job/graph.hpp"

namespace ganglion {

/// The size of the microbatches into which a replica cuts its `samples`. `setting` is
/// `run.microbatch`.
Index microbatch_size(const Graph& graph, Index setting, Index stages, Index samples,
                      Index sample_grain);

/// The number of samples of a whole batch that go to the first replica, which gets the most.
Index largest_share(const TrainOptions& train, Index replicas);

/// Throws a SettingError if `run.microbatch` is impossible. The message names a possible value.
void check_microbatch(const Graph& graph, const RunOptions& run, const TrainOptions& train);

}  // namespace ganglion
