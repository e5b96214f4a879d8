#pragma once

// The machines on which `plan` estimates a step's time. docs/clusters.md gives the sources.

#include "program/costs.hpp"

namespace ganglion {

/// A message, with its peer's rank in the launch.
struct Transit {
    int peer;
    Index bytes;
};

/// Rates are one rank's, for each second, when all ranks of its node are busy.
struct Cluster {
    /// Nodes of H100s for the CUDA back end, and otherwise a fat tree with a rank on each core.
    /// With a `node_ranks` of 0, a node has 8 GPUs or 64 cores.
    static Cluster of(const Job& job, Index ranks, Index node_ranks);

    double seconds(Work work) const;
    /// The time of a rank's list of messages, once its peers are ready.
    double seconds(int rank, std::span<const Transit> sends,
                   std::span<const Transit> receives) const;

    /// A GPU's messages travel while it computes, and on both kinds of link at once.
    bool has_gpus = false;
    Index node_ranks = 1;
    Index rank_bytes = 0;  ///< the memory that a job can count on, or 0 if that is not known
    double multiply_adds = 0;
    double leaf_multiply_adds = 0;  ///< take as long as adding a leaf to its tree
    double memory_bytes = 0;
    double near_bytes = 0;  ///< to and from ranks of the same node
    double far_bytes = 0;
    double task_seconds = 0;  ///< these three are added for each task, message or list
    double message_seconds = 0;
    double list_seconds = 0;
};

}  // namespace ganglion
