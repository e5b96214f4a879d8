// Ranks as MPI processes. With the stall detector, this is all that calls MPI.

#include <mpi.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <random>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "comm/stall_detector.hpp"
#include "comm/transport.hpp"

namespace ganglion {
namespace {

std::string error_text(int code) {
    std::array<char, MPI_MAX_ERROR_STRING> text{};
    int length = 0;
    MPI_Error_string(code, text.data(), &length);
    return text.data();
}

void check(int code, const char* call) {
    if (code != MPI_SUCCESS) throw RunError(fmt::format("{} failed: {}", call, error_text(code)));
}

MPI_Comm split_of(MPI_Comm ranks, int colour) {
    MPI_Comm part = MPI_COMM_NULL;
    check(MPI_Comm_split(ranks, colour, 0, &part), "MPI_Comm_split");
    return part;
}

class MpiTransport final : public Transport {
public:
    /// Takes ownership of `group`. Groups that are split from one another share a detector.
    MpiTransport(MPI_Comm group, std::shared_ptr<StallDetector> detector)
        : group_(group), detector_(std::move(detector)) {
        check(MPI_Comm_set_errhandler(group, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
        MPI_Comm_rank(group, &rank_);
        MPI_Comm_size(group, &size_);
        if (!detector_) detector_ = std::make_shared<StallDetector>(group);
    }

    ~MpiTransport() override {
        int finalized = 0;
        MPI_Finalized(&finalized);
        if (finalized == 0) MPI_Comm_free(&group_);
    }

    MPI_Comm native() const { return group_; }
    int rank() const override { return rank_; }
    int size() const override { return size_; }

    std::unique_ptr<Transport> split(int colour) override {
        return std::make_unique<MpiTransport>(split_of(group_, colour), detector_);
    }

    std::unique_ptr<Transport> split_by_node() override {
        MPI_Comm node = MPI_COMM_NULL;
        check(MPI_Comm_split_type(group_, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &node),
              "MPI_Comm_split_type");
        return std::make_unique<MpiTransport>(node, detector_);
    }

    Index max(Index value) override {
        collective("MPI_Iallreduce", MPI_Iallreduce, MPI_IN_PLACE, &value, 1, MPI_INT64_T, MPI_MAX);
        return value;
    }

    void sum(std::span<std::uint64_t> values) override {
        // In halves that cannot overflow, since MPI does not promise that a sum wraps.
        std::vector<std::uint64_t> halves;
        for (const std::uint64_t value : values)
            halves.insert(halves.end(), {value >> 32U, value & 0xFFFFFFFFU});
        collective("MPI_Iallreduce", MPI_Iallreduce, MPI_IN_PLACE, halves.data(),
                   static_cast<int>(halves.size()), MPI_UINT64_T, MPI_SUM);
        for (std::size_t i = 0; i < values.size(); ++i)
            values[i] = (halves[2 * i] << 32U) + halves[2 * i + 1];
    }

    void broadcast(std::span<std::byte> bytes, int root) override {
        collective("MPI_Ibcast", MPI_Ibcast, bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE,
                   root);
    }

    void all_gather(const void* own, int bytes, void* all) override {
        collective("MPI_Iallgather", MPI_Iallgather, own, bytes, MPI_BYTE, all, bytes, MPI_BYTE);
    }

    void all_to_all(std::span<const Index> sent, std::span<Index> arrived) override {
        collective("MPI_Ialltoall", MPI_Ialltoall, sent.data(), 1, MPI_INT64_T, arrived.data(), 1,
                   MPI_INT64_T);
    }

    void start(detail::Request& request) override {
        static_assert(sizeof(MPI_Request) <= sizeof request.handle);
        const auto [is_send, peer, tag, bytes, handle, arrived] = request;
        const auto count = static_cast<int>(bytes.size());
        MPI_Request started = MPI_REQUEST_NULL;
        if (is_send) {
            check(MPI_Isend(bytes.data(), count, MPI_BYTE, peer, tag, group_, &started),
                  "MPI_Isend");
        } else {
            check(MPI_Irecv(bytes.data(), count, MPI_BYTE, peer, tag, group_, &started),
                  "MPI_Irecv");
        }
        std::memcpy(&request.handle, &started, sizeof(MPI_Request));
    }

    void wait(std::span<detail::Request> requests) override {
        handles_.resize(requests.size());
        statuses_.resize(requests.size());
        for (std::size_t i = 0; i < requests.size(); ++i)
            std::memcpy(&handles_[i], &requests[i].handle, sizeof(MPI_Request));
        detector_->await(handles_, group_, [&](std::size_t i) { return requests[i].peer; });
        const int code =
            MPI_Waitall(static_cast<int>(handles_.size()), handles_.data(), statuses_.data());
        for (std::size_t i = 0; i < requests.size(); ++i) {
            const int error = code == MPI_ERR_IN_STATUS ? statuses_[i].MPI_ERROR : code;
            requests[i].arrived = arrived_bytes(requests[i], statuses_[i], error);
        }
    }

    void progress() override {
        int found = 0;
        check(MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, group_, &found, MPI_STATUS_IGNORE),
              "MPI_Iprobe");
    }

    void set_timeout(double seconds) override { detector_->set_limit(seconds); }
    double timeout() const override { return detector_->limit(); }

    void abort(int status) override {
        if (size_ > 1) MPI_Abort(MPI_COMM_WORLD, status);
    }

private:
    /// A collective is started and then awaited, so that the detector can watch it.
    template <class Start, class... Arguments>
    void collective(const char* name, Start start_call, Arguments... arguments) const {
        MPI_Request request = MPI_REQUEST_NULL;
        check(start_call(arguments..., group_, &request), name);
        detector_->await({&request, 1}, group_);
        check(MPI_Wait(&request, MPI_STATUS_IGNORE), name);
    }

    Index arrived_bytes(const detail::Request& request, MPI_Status status, int error) const {
        int kind = MPI_SUCCESS;
        if (error != MPI_SUCCESS) MPI_Error_class(error, &kind);
        if (kind == MPI_ERR_TRUNCATE) return -1;
        // A request is left pending only when another has failed, and that one is reported.
        if (kind == MPI_ERR_PENDING) return std::ssize(request.bytes);
        if (kind != MPI_SUCCESS) {
            throw RunError(fmt::format("a message between ranks {} and {} failed: {}", rank_,
                                       request.peer, error_text(error)));
        }
        int count = 0;
        if (!request.is_send) MPI_Get_count(&status, MPI_BYTE, &count);
        return count;
    }

    MPI_Comm group_;
    std::shared_ptr<StallDetector> detector_;
    int rank_ = 0;
    int size_ = 1;
    std::vector<MPI_Request> handles_;
    std::vector<MPI_Status> statuses_;
};

/// Sets what Open MPI needs in a process that no launcher has started. A user's settings win.
void prepare_for_no_launcher() {
    // It would otherwise look for ssh, to start a daemon that it never needs.
    setenv("OMPI_MCA_ess_singleton_isolated", "1", 0);
    // All of a user's launches would otherwise share one session folder, which one may remove
    // while another is starting in it.
    const char* temporary = std::getenv("TMPDIR");
    const std::string folder =
        fmt::format("{}/ganglion-mpi.{}.{:08x}", temporary != nullptr ? temporary : "/tmp",
                    getpid(), std::random_device()());
    setenv("OMPI_MCA_orte_top_session_dir", folder.c_str(), 0);
}

/// Starts MPI, and ends it when it is destroyed.
class MpiSession {
public:
    MpiSession(int& argc, char**& argv) {
        if (std::getenv("PMIX_RANK") == nullptr && std::getenv("PMI_RANK") == nullptr)
            prepare_for_no_launcher();
        int provided = 0;
        check(MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided), "MPI_Init_thread");
        MPI_Comm_size(MPI_COMM_WORLD, &ranks_);
    }
    MpiSession(const MpiSession&) = delete;
    MpiSession& operator=(const MpiSession&) = delete;

    ~MpiSession() {
        // After an error, the other ranks may be waiting for this one, and would never join
        // MPI_Finalize. Leaving without it makes the launcher end them.
        if (std::uncaught_exceptions() > 0 && ranks_ > 1) return;
        int finalized = 0;
        MPI_Finalized(&finalized);
        if (finalized == 0) MPI_Finalize();
    }

private:
    int ranks_ = 1;
};

std::shared_ptr<void> start_mpi_if_needed(int& argc, char**& argv) {
    int started = 0;
    MPI_Initialized(&started);
    return started != 0 ? nullptr : std::make_shared<MpiSession>(argc, argv);
}

}  // namespace

// A split, unlike a duplicate, drops a Cartesian topology, with which parallel HDF5 can write wrong
// data and report success.
Communicator::Communicator(MPI_Comm ranks)
    : Communicator(std::make_unique<MpiTransport>(split_of(ranks, 0), nullptr)) {}

MPI_Comm Communicator::native() const {
    const auto* mpi = dynamic_cast<const MpiTransport*>(&transport());
    if (mpi == nullptr) throw RunError("these ranks are threads, and have no MPI communicator");
    return mpi->native();
}

Context::Context(int& argc, char**& argv)
    : session_(start_mpi_if_needed(argc, argv)), communicator_(MPI_COMM_WORLD) {}

Context::Context(MPI_Comm ranks) : communicator_(ranks) {}

}  // namespace ganglion
