#pragma once

// What the node gives to the ranks on it: cores and memory.

#include <ganglion/communicator.hpp>

namespace ganglion {

struct CoreShare {
    int threads = 1;     ///< this rank's fair share
    int bound = 1;       ///< the cores that this rank may run on
    int node_ranks = 1;  ///< the ranks on this node
    int in_use = 1;      ///< the cores that any of them may run on
    int offered = 1;     ///< the cores that the launcher had
};

/// Collective. Unbound ranks each see every core, and so must share them.
CoreShare share_cores(const Communicator& ranks);

/// What a process may still take, given the machine and its control groups.
double available_memory();

/// Collective. Throws an InputError unless every node has room for its ranks' `bytes`.
void require_memory(const Communicator& ranks, double bytes, const std::string& purpose);

/// The most memory that this process has held.
Index peak_memory();

}  // namespace ganglion
