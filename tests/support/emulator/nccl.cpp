// NCCL's calls, for communicators that do not block. Each call only begins its work, and the second
// query of the communicator's state finishes it.
//
// EMULATED_NCCL_FAULT, as "RANK KIND COUNT", plants a fault. These two strike as the rank joins:
//
//   refuse    it gets an error
//   absent    it never arrives
//
// The others strike as its group with that number begins, counted from 1:
//
//   corrupt   what it receives is altered
//   lose      its messages never move
//   error     the same, and its communicator has an asynchronous error
//   kill      its process is killed
//   freeze    its process sleeps

#include <nccl.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <optional>
#include <random>
#include <sstream>
#include <utility>

#include <fmt/format.h>

#include "tests/support/emulator/nccl_links.hpp"

// NOLINTBEGIN(readability-identifier-naming)

namespace emulator {
namespace {

std::string last_error;

ncclResult_t failing_with(ncclResult_t result, std::string cause) {
    last_error = std::move(cause);
    return result;
}

bool strikes(int rank, std::string_view kind, int count = 0) {
    const char* text = std::getenv("EMULATED_NCCL_FAULT");
    std::istringstream words(text != nullptr ? text : "");
    int planted_rank = -1;
    std::string planted_kind;
    int planted_count = 0;
    words >> planted_rank >> planted_kind >> planted_count;
    return planted_rank == rank && planted_kind == kind && planted_count == count;
}

/// What a communicator shares with its groups, which may outlive it.
struct Connection {
    std::unique_ptr<Links> links;
    ncclResult_t error = ncclSuccess;
    bool is_aborted = false;
    int groups = 0;
};

Attempt begin_group(const std::shared_ptr<Connection>& connection,
                    std::span<const Transfer> transfers, bool is_captured) {
    if (connection->is_aborted) return [] { return true; };
    const auto is_planted = [&, number = ++connection->groups](std::string_view kind) {
        return strikes(connection->links->rank, kind, number);
    };
    if (is_planted("kill")) std::raise(SIGKILL);
    if (is_planted("freeze")) sleep(1000);
    if (is_planted("error")) connection->error = failing_with(ncclSystemError, "a planted fault");
    const bool moves = !is_planted("lose") && !is_planted("error");
    return [connection, moves,
            attempt = connection->links->begin(transfers, is_captured, is_planted("corrupt"))] {
        return connection->is_aborted || (moves && attempt());
    };
}

/// The calls between ncclGroupStart and ncclGroupEnd.
struct OpenGroup {
    ncclComm_t comm = nullptr;
    cudaStream_t stream = nullptr;
    std::vector<Transfer> transfers;
    ncclResult_t error = ncclSuccess;
};

thread_local std::optional<OpenGroup> open_group;

}  // namespace
}  // namespace emulator

using namespace emulator;

struct ncclComm {
    std::shared_ptr<Connection> connection = std::make_shared<Connection>();
    std::shared_ptr<void> in_graphs = std::make_shared<int>();  ///< each graph has a copy
    std::function<ncclResult_t()> unfinished;  ///< returns ncclInProgress until it is done
    bool was_queried = false;

    ncclResult_t begin(std::function<ncclResult_t()> work) {
        if (unfinished)
            return failing_with(ncclInvalidUsage, "the call before is still in progress");
        unfinished = std::move(work);
        was_queried = false;
        return ncclInProgress;
    }

    ncclResult_t state() {
        ncclResult_t& error = connection->error;
        if (unfinished && error == ncclSuccess) {
            const ncclResult_t result =
                std::exchange(was_queried, true) ? unfinished() : ncclInProgress;
            if (result == ncclInProgress) return result;
            unfinished = nullptr;
            error = result;
        }
        if (error == ncclSuccess && connection->links->lost_peer >= 0) {
            error = failing_with(
                ncclRemoteError,
                fmt::format("the connection to rank {} was closed", connection->links->lost_peer));
        }
        return error;
    }
};

namespace {

ncclResult_t add_transfer(const Transfer& transfer, ncclComm_t comm, cudaStream_t stream) {
    if (!open_group)
        return failing_with(ncclInvalidUsage, "the emulator takes calls only in groups");
    OpenGroup& group = *open_group;
    if (group.comm != nullptr && (group.comm != comm || group.stream != stream))
        group.error =
            failing_with(ncclInvalidUsage, "a group has two communicators or two streams");
    if (transfer.peer < 0 || transfer.peer >= comm->connection->links->ranks)
        group.error = failing_with(ncclInvalidArgument, "there is no such peer");
    if (transfer.bytes == 0 || !is_device_memory(transfer.place, transfer.bytes))
        group.error =
            failing_with(ncclInvalidArgument, "a buffer is empty, or is not on the device");
    group.comm = comm;
    group.stream = stream;
    group.transfers.push_back(transfer);
    return group.error;
}

}  // namespace

ncclResult_t ncclGetVersion(int* version) {
    *version = 22809;
    return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
    constexpr std::array texts{"no error",       "error of CUDA",    "error of the system",
                               "internal error", "invalid argument", "invalid usage",
                               "remote error",   "in progress"};
    return texts.at(result);
}

const char* ncclGetLastError(ncclComm_t /*comm*/) { return last_error.c_str(); }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
    *id = {};
    fmt::format_to(id->internal, "/ganglion-emulated-nccl.{}.{}", getpid(), std::random_device()());
    return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
    if (config->blocking != 0) return failing_with(ncclInvalidUsage, "the emulator never blocks");
    *comm = new ncclComm;
    if (strikes(rank, "absent")) return (*comm)->begin([] { return ncclInProgress; });
    const Links* links =
        ((*comm)->connection->links = std::make_unique<Links>(id.internal, rank, ranks)).get();
    return (*comm)->begin([links] {
        if (!links->have_all_joined()) return ncclInProgress;
        if (strikes(links->rank, "refuse")) return failing_with(ncclSystemError, "a planted fault");
        return links->has_shared_gpu() ? failing_with(ncclInvalidUsage, "two ranks have one GPU")
                                       : ncclSuccess;
    });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
    *state = comm->state();
    return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
    return comm->begin([] { return ncclSuccess; });
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
    comm->connection->is_aborted = true;
    const bool would_hang = comm->in_graphs.use_count() > 1;
    delete comm;
    if (!would_hang) return ncclSuccess;
    std::fputs("NCCL would wait for ever for a graph that uses the communicator\n", stderr);
    std::abort();
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) { return ncclCommAbort(comm); }

ncclResult_t ncclGroupStart() {
    if (open_group) return failing_with(ncclInvalidUsage, "the emulator has no nested groups");
    open_group.emplace();
    return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
    if (!open_group) return failing_with(ncclInvalidUsage, "no group is open");
    OpenGroup group = std::move(*open_group);
    open_group.reset();
    if (group.error != ncclSuccess || group.comm == nullptr) return group.error;
    return group.comm->begin([group] {
        const bool is_captured = is_capturing(group.stream);
        const auto begin = [connection = group.comm->connection, transfers = group.transfers,
                            is_captured, held = is_captured ? group.comm->in_graphs : nullptr] {
            return begin_group(connection, transfers, is_captured);
        };
        // A spoilt capture shows at its end, and a fault of the device in the next call of CUDA.
        enqueue_group(group.stream, begin);
        return ncclSuccess;
    });
}

ncclResult_t ncclSend(const void* from, std::size_t count, ncclDataType_t /*type*/, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
    return add_transfer({true, peer, static_cast<char*>(const_cast<void*>(from)), count}, comm,
                        stream);
}

ncclResult_t ncclRecv(void* to, std::size_t count, ncclDataType_t /*type*/, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
    return add_transfer({false, peer, static_cast<char*>(to), count}, comm, stream);
}

// NOLINTEND(readability-identifier-naming)
