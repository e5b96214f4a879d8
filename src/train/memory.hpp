#pragma once

// The memory that training needs: the model's tensors, threads' stacks, and the buffers of a save.

#include <ganglion/communicator.hpp>
#include <ganglion/options.hpp>

#include "job/graph.hpp"

namespace ganglion {

/// What this rank would allocate for a step of training on a batch.
double training_bytes(const Communicator& ranks, const Graph& graph, const RunOptions& run,
                      const TrainOptions& train, Index batch, bool traced);

/// Collective. Throws an InputError unless each rank has room for its `tensor_bytes`, on the host
/// or on its GPU, and for its threads and a save.
void require_training_memory(const Communicator& ranks, const Graph& model, const RunOptions& run,
                             double tensor_bytes);

}  // namespace ganglion
