#include "plan/cluster.hpp"

#include <ganglion/job.hpp>

#include "job/validate.hpp"

namespace ganglion {
namespace {

Cluster cores(Precision precision, Index node_ranks) {
    constexpr double memory_bytes = 6.25e9;
    return {.node_ranks = node_ranks,
            // A CPU takes about five times as long over a product in bfloat16.
            .multiply_adds = precision == Precision::float32 ? 30e9 : 6e9,
            .leaf_multiply_adds = 2.5,
            .memory_bytes = memory_bytes,
            .near_bytes = memory_bytes / 2,  // a message is read once and written once
            .far_bytes = 25e9 / static_cast<double>(node_ranks),
            .message_seconds = 0.6e-6,
            .list_seconds = 1e-6};
}

/// A DGX H100, which is taken to reach the same fraction of each published peak.
Cluster h100s(Precision precision, Index node_ranks) {
    constexpr double reached = 0.7;
    return {.has_gpus = true,
            .node_ranks = node_ranks,
            .rank_bytes = Index{72} << 30,  // CUDA, NCCL and the kernels' scratch need the rest
            .multiply_adds = reached * (precision == Precision::float32 ? 67e12 : 989e12) / 2,
            .memory_bytes = reached * 3.35e12,
            .near_bytes = reached * 450e9,
            .far_bytes = reached * 50e9,
            .task_seconds = 2e-6,
            .message_seconds = 1e-6,
            .list_seconds = 15e-6};
}

}  // namespace

Cluster Cluster::of(const Job& job, Index ranks, Index node_ranks) {
    check_between("--node-ranks", node_ranks, 0, size_limit);
    const bool has_gpus = job.run.backend == BackendKind::cuda;
    if (node_ranks == 0) node_ranks = has_gpus ? 8 : 64;
    return (has_gpus ? h100s : cores)(job.model.precision, std::min(node_ranks, ranks));
}

double Cluster::seconds(Work work) const {
    if (work.multiply_adds + work.bytes == 0) return 0;
    return task_seconds +
           std::max((work.multiply_adds + leaf_multiply_adds * work.leaves) / multiply_adds,
                    work.bytes / memory_bytes);
}

double Cluster::seconds(int rank, std::span<const Transit> sends,
                        std::span<const Transit> receives) const {
    const auto one_way = [&](std::span<const Transit> messages) {
        double near = 0;
        double far = 0;
        for (const auto& [peer, bytes] : messages) {
            const bool is_near = peer / node_ranks == rank / node_ranks;
            (is_near ? near : far) +=
                static_cast<double>(bytes) / (is_near ? near_bytes : far_bytes);
        }
        return (has_gpus ? std::max(near, far) : near + far) +
               message_seconds * static_cast<double>(messages.size());
    };
    return list_seconds + std::max(one_way(sends), has_gpus ? one_way(receives) : 0);
}

}  // namespace ganglion
