#include "comm/gpus.hpp"

#include <cstdlib>
#include <set>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "backend/gpu.hpp"
#include "base/text.hpp"
#include "comm/node.hpp"

namespace ganglion {
namespace {

/// Only the user can say so. Open MPI's own query tells how it was built, and not whether the
/// transport that a launch uses takes device memory.
bool mpi_is_cuda_aware() {
    const char* said = std::getenv("GANGLION_CUDA_AWARE");
    return said != nullptr && std::string_view(said) != "0";
}

/// A rank's number among those of its node. The launcher's number is better than the group's, since
/// it also counts the ranks of a program's other communicators. But ranks may all have inherited
/// one number from a batch script, so it is taken only if no two of the group have the same.
int place_on_node(const Communicator& node) {
    const char* launched = nullptr;
    for (const char* name : {"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"}) {
        if (launched == nullptr) launched = std::getenv(name);
    }
    const std::vector<int> places =
        node.all_gather(launched != nullptr ? std::max(0, std::atoi(launched)) : node.rank());
    const bool are_distinct = std::set(places.begin(), places.end()).size() == places.size();
    return are_distinct ? places[node.rank()] : node.rank();
}

/// What one rank of a node asks of its GPU.
struct Claim {
    int rank;
    int number;
    std::array<char, 16> uuid;  ///< a batch system may show each rank its own GPU as number 0
    double bytes;
};

std::vector<Claim> claims_on_node(const Communicator& ranks, double bytes, Gpu& gpu) {
    const int node_rank = surroundings_of(ranks).node_rank;
    ranks.agree([&] { gpu = open_gpu(node_rank); });
    return ranks.node().all_gather(Claim{ranks.rank(), gpu.number, gpu.uuid, bytes});
}

}  // namespace

Surroundings surroundings_of(const Communicator& ranks) {
    return {place_on_node(ranks.node()), mpi_is_cuda_aware()};
}

void require_memory(const Communicator& ranks, BackendKind backend, double bytes,
                    const std::string& purpose) {
    if (backend != BackendKind::cuda) return require_memory(ranks, bytes, purpose);
    Gpu gpu;
    double total = 0;
    Index sharers = 0;
    for (const Claim& claim : claims_on_node(ranks, bytes, gpu)) {
        if (claim.uuid != gpu.uuid) continue;
        total += claim.bytes;
        ++sharers;
    }
    ranks.agree([&] {
        if (total <= gpu.free_bytes) return;
        throw InputError(fmt::format(
            "not enough GPU memory: {} needs {} for {} on GPU {} ({}), but only {} is free. Spread "
            "it over more GPUs, or make the model or the batch smaller",
            purpose, format_bytes(total), counted(sharers, "rank"), gpu.number, gpu.name,
            format_bytes(gpu.free_bytes)));
    });
}

std::vector<std::string> describe_gpus(const Communicator& ranks) {
    Gpu gpu;
    const std::vector<Claim> claims = claims_on_node(ranks, 0, gpu);
    std::vector<std::string> owners;
    Index sharers = 0;
    for (const Claim& claim : claims) {
        owners.push_back(fmt::format("rank {} has GPU {}", claim.rank, claim.number));
        sharers += claim.uuid == gpu.uuid ? 1 : 0;
    }
    std::vector lines{
        (std::ssize(claims) < ranks.size() ? "On the first node, " : "On this node, ") +
        join(owners)};
    if (ranks.size() > 1)
        lines[0] +=
            mpi_is_cuda_aware() ? "; MPI is CUDA-aware" : "; messages are staged through the host";
    if (const Index most = ranks.max(sharers); most > 1) {
        lines.push_back(fmt::format(
            "warning: {} ranks share a GPU and take turns on it; launch one rank for each GPU",
            most));
    }
    return lines;
}

}  // namespace ganglion
