#include "comm/gpus.hpp"

#include <cstdlib>
#include <map>
#include <set>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "backend/gpu.hpp"
#include "base/text.hpp"
#include "comm/node.hpp"
#include "machine/machine.hpp"

namespace ganglion {
namespace {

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

using Uuid = std::array<char, 16>;

/// What the ranks that have one GPU ask of it together.
struct SharedGpu {
    Gpu gpu;
    Index ranks = 0;
    double bytes = 0;
};

/// Collective. Opens this rank's GPU. A batch system may show each rank its own GPU as number 0,
/// so GPUs are told apart by their UUIDs.
SharedGpu claim_gpu(const Communicator& ranks, double bytes) {
    struct Claim {
        Uuid uuid;
        double bytes;
    };
    SharedGpu shared;
    const Communicator node = ranks.node();
    const int node_rank = place_on_node(node);
    ranks.agree([&] { shared.gpu = open_gpu(node_rank); });
    for (const Claim& claim : node.all_gather(Claim{shared.gpu.uuid, bytes})) {
        if (claim.uuid != shared.gpu.uuid) continue;
        shared.bytes += claim.bytes;
        ++shared.ranks;
    }
    return shared;
}

/// Where a rank runs.
struct Seat {
    int rank;
    int number;
    Uuid uuid;
    std::array<char, 64> host{};
};

/// If different GPUs have one number, each is also named by the start of its UUID, as
/// `nvidia-smi -L` prints it.
std::string describe_node(const std::vector<Seat>& seats) {
    std::set<int> numbers;
    std::set<Uuid> uuids;
    for (const Seat& seat : seats) {
        numbers.insert(seat.number);
        uuids.insert(seat.uuid);
    }
    std::vector<std::string> owners;
    for (const Seat& seat : seats) {
        owners.push_back(fmt::format("rank {} has GPU {}", seat.rank, seat.number));
        if (numbers.size() == uuids.size()) continue;
        const auto byte = [&](std::size_t i) { return static_cast<unsigned char>(seat.uuid[i]); };
        owners.back() +=
            fmt::format(" (GPU-{:02x}{:02x}{:02x}{:02x})", byte(0), byte(1), byte(2), byte(3));
    }
    return fmt::format("On {}, {}", seats[0].host.data(), join(owners));
}

}  // namespace

/// Only the user can say so. Open MPI's own query tells how it was built, and not whether the
/// transport that a launch uses takes device memory.
bool mpi_is_cuda_aware() {
    const char* said = std::getenv("GANGLION_CUDA_AWARE");
    return said != nullptr && std::string_view(said) != "0";
}

Surroundings surroundings_of(const Communicator& ranks) {
    return {place_on_node(ranks.node()), mpi_is_cuda_aware()};
}

void require_memory(const Communicator& ranks, BackendKind backend, double bytes,
                    const std::string& purpose) {
    if (backend != BackendKind::cuda) return require_memory(ranks, bytes, purpose);
    const SharedGpu shared = claim_gpu(ranks, bytes);
    ranks.agree([&] {
        const Gpu& gpu = shared.gpu;
        if (shared.bytes <= gpu.free_bytes) return;
        throw InputError(fmt::format(
            "not enough GPU memory: {} needs {} for {} on GPU {} ({}), but only {} is free. Spread "
            "it over more GPUs, or make the model or the batch smaller",
            purpose, format_bytes(shared.bytes), counted(shared.ranks, "rank"), gpu.number,
            gpu.name, format_bytes(gpu.free_bytes)));
    });
}

bool gpus_have_room(const Communicator& ranks, double bytes) {
    const SharedGpu shared = claim_gpu(ranks, bytes);
    return ranks.max(shared.bytes <= shared.gpu.free_bytes ? 0 : 1) == 0;
}

Index most_ranks_on_a_gpu(const Communicator& ranks) {
    return ranks.max(claim_gpu(ranks, 0).ranks);
}

std::vector<std::string> describe_gpus(const Communicator& ranks) {
    const SharedGpu shared = claim_gpu(ranks, 0);
    Seat own{ranks.rank(), shared.gpu.number, shared.gpu.uuid};
    host_name().copy(own.host.data(), own.host.size() - 1);
    std::vector<std::vector<Seat>> nodes;
    std::map<std::string, std::size_t> by_host;
    for (const Seat& seat : ranks.all_gather(own)) {
        const auto [found, is_new] = by_host.try_emplace(seat.host.data(), nodes.size());
        if (is_new) nodes.emplace_back();
        nodes[found->second].push_back(seat);
    }
    std::vector<std::string> lines(nodes.size());
    std::transform(nodes.begin(), nodes.end(), lines.begin(), describe_node);
    if (const Index most = ranks.max(shared.ranks); most > 1) {
        lines.push_back(fmt::format(
            "warning: {} ranks share a GPU and take turns on it; launch one rank for each GPU",
            most));
    }
    return lines;
}

}  // namespace ganglion
