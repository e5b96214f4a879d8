// Ranks as MPI processes. With the stall detector, this is all that calls MPI.
//
// Boost.MPI makes and owns the communicators. The messages use MPI's C interface: the collectives
// of Boost.MPI block, so the stall detector could not watch them, and each of its requests
// allocates memory.

#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <random>

#include <fmt/format.h>
#include <boost/mpi/communicator.hpp>
#include <boost/mpi/environment.hpp>
#include <boost/mpi/error_string.hpp>
#include <ganglion/error.hpp>

#include "comm/stall_detector.hpp"
#include "comm/transport.hpp"

namespace ganglion {
namespace {

void check(int code, const char* call) {
    if (code != MPI_SUCCESS)
        throw RunError(fmt::format("{} failed: {}", call, mpi::error_string(code)));
}

mpi::communicator split_of(const mpi::communicator& ranks, int colour) {
    try {
        return ranks.split(colour);
    } catch (const mpi::exception& error) {
        throw RunError(error.what());
    }
}

/// A split, unlike a duplicate, drops a Cartesian topology, with which parallel HDF5 can write
/// wrong data and report success.
mpi::communicator private_copy(MPI_Comm ranks) {
    if (ranks == MPI_COMM_NULL)
        throw InputError("the communicator is null: only the ranks that are in it can use it");
    return split_of({ranks, mpi::comm_attach}, 0);
}

class MpiTransport final : public Transport {
public:
    /// Groups that are split from one another share a detector.
    MpiTransport(mpi::communicator group, std::shared_ptr<StallDetector> detector)
        : group_(std::move(group)), detector_(std::move(detector)) {
        check(MPI_Comm_set_errhandler(group_, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
        if (!detector_) detector_ = std::make_shared<StallDetector>(group_);
    }

    MPI_Comm native() const { return group_; }
    int rank() const override { return group_.rank(); }
    int size() const override { return group_.size(); }

    std::unique_ptr<Transport> split(int colour) override {
        return std::make_unique<MpiTransport>(split_of(group_, colour), detector_);
    }

    std::unique_ptr<Transport> split_by_node() override {
        MPI_Comm node = MPI_COMM_NULL;
        check(MPI_Comm_split_type(group_, MPI_COMM_TYPE_SHARED, rank(), MPI_INFO_NULL, &node),
              "MPI_Comm_split_type");
        return std::make_unique<MpiTransport>(mpi::communicator(node, mpi::comm_take_ownership),
                                              detector_);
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

    void await(const std::function<bool()>& is_done, const char* awaited) override {
        detector_->await(is_done, awaited);
    }

    void watch(const std::weak_ptr<const std::function<void()>>& check) override {
        detector_->add_check(check);
    }

    void set_timeout(double seconds) override { detector_->set_limit(seconds); }
    double timeout() const override { return detector_->limit(); }

    void abort(int status) override {
        // MPICH may return from this call, and Boost's abort would then throw.
        if (size() > 1) MPI_Abort(MPI_COMM_WORLD, status);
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
            throw RunError(fmt::format("a message between ranks {} and {} failed: {}", rank(),
                                       request.peer, mpi::error_string(error)));
        }
        int count = 0;
        if (!request.is_send) MPI_Get_count(&status, MPI_BYTE, &count);
        return count;
    }

    mpi::communicator group_;
    std::shared_ptr<StallDetector> detector_;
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

/// Starts MPI, and ends it when it is destroyed. Boost's `environment` would abort the launch while
/// an exception unwinds, before the handler could print it.
class MpiSession {
public:
    MpiSession(int& argc, char**& argv) {
        if (std::getenv("PMIX_RANK") == nullptr && std::getenv("PMI_RANK") == nullptr)
            prepare_for_no_launcher();
        int provided = 0;
        check(MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided), "MPI_Init_thread");
        ranks_ = mpi::communicator().size();
    }
    MpiSession(const MpiSession&) = delete;
    MpiSession& operator=(const MpiSession&) = delete;

    ~MpiSession() {
        // After an error, the other ranks may be waiting for this one, and would never join
        // MPI_Finalize. Leaving without it makes the launcher end them.
        if (std::uncaught_exceptions() > 0 && ranks_ > 1) return;
        if (!mpi::environment::finalized()) MPI_Finalize();
    }

private:
    int ranks_ = 1;
};

std::shared_ptr<void> start_mpi_if_needed(int& argc, char**& argv) {
    return mpi::environment::initialized() ? nullptr : std::make_shared<MpiSession>(argc, argv);
}

}  // namespace

Communicator::Communicator(MPI_Comm ranks)
    : Communicator(std::make_unique<MpiTransport>(private_copy(ranks), nullptr)) {}

MPI_Comm Communicator::native() const {
    const auto* carrier = dynamic_cast<const MpiTransport*>(&transport());
    if (carrier == nullptr) throw RunError("these ranks are threads, and have no MPI communicator");
    return carrier->native();
}

Context::Context(int& argc, char**& argv)
    : session_(start_mpi_if_needed(argc, argv)), communicator_(MPI_COMM_WORLD) {}

Context::Context(MPI_Comm ranks) : communicator_(ranks) {}
Context::Context(const mpi::communicator& ranks) : communicator_(MPI_Comm{ranks}) {}

}  // namespace ganglion
