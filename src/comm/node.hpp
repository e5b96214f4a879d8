#pragma once

// How the ranks on one node share its cores and its memory.

#include <ganglion/communicator.hpp>

namespace ganglion {

struct CoreShare {
    int threads = 1;     ///< this rank's fair share of the cores
    int bound = 1;       ///< the cores that this rank may run on
    int node_ranks = 1;  ///< the ranks on this node
    int in_use = 1;      ///< the cores that any of those ranks may run on
    int offered = 1;     ///< the cores that the launcher could have given them
};

/// Collective. A core that several ranks may run on is divided equally between them.
CoreShare share_cores(const Communicator& ranks);

/// Collective. Throws an InputError unless every node has room for the `bytes` of all its ranks.
/// `untouched` is further memory that a rank maps but hardly uses, such as its threads' stacks.
/// It counts only against `ulimit`.
void require_memory(const Communicator& ranks, double bytes, const std::string& purpose,
                    double untouched = 0);

}  // namespace ganglion
