#pragma once

// The memory that training needs: the model's tensors, threads' stacks, and the buffers of a save.

#include <ganglion/communicator.hpp>
#include <ganglion/options.hpp>

#include "job/graph.hpp"

namespace ganglion {

/// Whether a fit reports the norm of the gradients. That needs them all at once, so without
/// clipping it is measured only where they are small beside a step's other work and memory.
bool reports_gradient_norm(const Graph& graph, const TrainOptions& train);

/// What this rank would allocate for a step of training on a batch, of these `positions` if they
/// are not the model's.
double training_bytes(const Communicator& ranks, const Graph& graph, const RunOptions& run,
                      const TrainOptions& train, Index batch, bool traced,
                      std::optional<Index> positions = {});

/// Collective. Throws an InputError unless each rank has room for its `tensor_bytes`, on the host
/// or on its GPU, and for its threads and a save.
void require_training_memory(const Communicator& ranks, const Graph& model, const RunOptions& run,
                             double tensor_bytes);

}  // namespace ganglion
