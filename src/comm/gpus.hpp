#pragma once

// How the ranks on a node share its GPUs.

#include <ganglion/communicator.hpp>

#include "backend/backend.hpp"

namespace ganglion {

/// Whether MPI takes pointers into a GPU's memory.
bool mpi_is_cuda_aware();

/// Collective, as are the rest.
Surroundings surroundings_of(const Communicator& ranks);

/// Throws an InputError unless the back end's memory has room for every rank's `bytes`.
void require_memory(const Communicator& ranks, BackendKind backend, double bytes,
                    const std::string& purpose);

/// Whether every GPU has room for that much more from each of its ranks.
bool gpus_have_room(const Communicator& ranks, double bytes);

Index most_ranks_on_a_gpu(const Communicator& ranks);

/// A line for each node, which says which GPU each of its ranks has, and any warning.
std::vector<std::string> describe_gpus(const Communicator& ranks);

}  // namespace ganglion
