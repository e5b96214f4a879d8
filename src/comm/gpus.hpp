#pragma once

// How the ranks on a node share its GPUs.

#include <ganglion/communicator.hpp>

#include "backend/backend.hpp"

namespace ganglion {

/// Collective, as are the rest.
Surroundings surroundings_of(const Communicator& ranks);

/// Throws an InputError unless the back end's memory has room for every rank's `bytes`.
void require_memory(const Communicator& ranks, BackendKind backend, double bytes,
                    const std::string& purpose);

/// Lines that say which GPU each rank of this node has, and how their messages travel.
std::vector<std::string> describe_gpus(const Communicator& ranks);

}  // namespace ganglion
