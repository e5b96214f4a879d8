// A list of messages is one group of NCCL's sends and receives, in a stream beside the kernels.
//
// A rank has one communicator and one such stream, because NCCL does not promise that two groups
// make progress at the same time. The communicator does not block: each call returns at once, and
// is then polled, so that the host can notice an error or give up.

#include <deque>
#include <thread>

#include "backend/cuda/capture.hpp"
#include "backend/cuda/cuda_backend.hpp"
#include "backend/cuda/nccl_library.hpp"
#include "base/clock.hpp"
#include "base/text.hpp"

namespace ganglion {
namespace gpu {
namespace {

/// Owns a communicator.
class NcclCommunicator {
public:
    explicit NcclCommunicator(double limit_seconds) : limit_seconds_(limit_seconds) {}
    NcclCommunicator(const NcclCommunicator&) = delete;
    NcclCommunicator& operator=(const NcclCommunicator&) = delete;

    /// Ending in good order needs the other ranks, which may be elsewhere after an error.
    ~NcclCommunicator() {
        if (handle_ == nullptr || std::uncaught_exceptions() > 0) {
            abort();
            return;
        }
        try {
            use_own_gpu();
            nccl.check(nccl.finalize(handle_), "ncclCommFinalize");
            limit_seconds_ = std::min(limit_seconds_, 10.0);
            await_within_limit([this] { return is_ready(); }, "end");
            nccl.destroy(handle_);
        } catch (const std::exception&) {
            abort();
        }
    }

    void join(const NcclMember& member) {
        ncclUniqueId id{};
        member.id.copy(id.internal, sizeof id.internal);
        ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
        config.blocking = 0;
        use_own_gpu();
        nccl.check(nccl.init(&handle_, member.ranks, id, member.rank, &config),
                   "ncclCommInitRankConfig");
        await_within_limit([this] { return is_ready(); }, "connect the ranks");
    }

    /// The group is in the stream once is_ready() is true.
    void begin_group(const Parcels& parcels, const Stream& stream) const {
        cudaStream_t queue = stream.get();
        nccl.check(nccl.start_group(), "ncclGroupStart");
        // A call that fails spoils the group, so its error comes back from the group's end.
        for (const auto& [peer, bytes] : parcels.sends)
            nccl.send(bytes.data(), bytes.size(), ncclUint8, peer, handle_, queue);
        for (const auto& [peer, bytes] : parcels.receives)
            nccl.receive(bytes.data(), bytes.size(), ncclUint8, peer, handle_, queue);
        nccl.check(nccl.end_group(), "ncclGroupEnd");
    }

    /// Whether the latest call is done. Throws if it has failed, or if any message has.
    bool is_ready() const {
        ncclResult_t state = ncclSuccess;
        nccl.check(nccl.state(handle_, &state), "ncclCommGetAsyncError");
        nccl.check(state, "a message or a connection");
        return state == ncclSuccess;
    }

    void await_within_limit(const std::function<bool()>& is_done, const char* purpose) const {
        for (const double deadline = now() + limit_seconds_; !is_done();
             std::this_thread::yield()) {
            if (now() < deadline) continue;
            throw RunError(
                fmt::format("NCCL did not {} within {}", purpose, format_seconds(limit_seconds_)));
        }
    }

    /// Only this frees a stream that waits for a peer.
    void abort() {
        if (handle_ != nullptr) nccl.abort(std::exchange(handle_, nullptr));
    }

    const Nccl& nccl = Nccl::get();

private:
    double limit_seconds_;
    ncclComm_t handle_ = nullptr;
};

class NcclCarrier final : public Carrier {
public:
    NcclCarrier(Device& device, const NcclMember& member)
        : device_(device), await_(member.await), communicator_(member.start_seconds) {
        communicator_.join(member);
        device_.await = await_;
    }
    ~NcclCarrier() override { device_.await = nullptr; }

    std::string description() const override {
        return "from GPU to GPU through NCCL " + communicator_.nccl.version;
    }
    bool is_queued() const override { return true; }

    std::weak_ptr<const std::function<void()>> failure_check() const override { return check_; }

    void start(std::size_t lane, const Parcels& parcels) override {
        while (lanes_.size() <= lane) lanes_.emplace_back();
        lanes_[lane].is_empty = parcels.empty();
        if (parcels.empty()) return;
        begin_group(parcels);
        await_([this] { return communicator_.is_ready(); });
        lanes_[lane].arrived.record(messages_);
    }

    void finish(std::size_t lane) override {
        if (!lanes_[lane].is_empty) lanes_[lane].arrived.precede(device_.stream);
    }

    /// The kernels' stream never waits for these messages, so that it stays usable if they fail.
    void try_out(const Parcels& parcels) override {
        if (parcels.empty()) return;
        try {
            begin_group(parcels);
            communicator_.await_within_limit(
                [this] { return communicator_.is_ready() && messages_.is_done(); },
                "carry the messages of the start-up test");
            // An error of NCCL's in a step's capture would end the job, so it had better come now.
            const Capture discarded(messages_);
            communicator_.begin_group(parcels, messages_);
            communicator_.await_within_limit([this] { return communicator_.is_ready(); },
                                             "put messages into a CUDA graph");
        } catch (const RunError&) {
            communicator_.abort();
            throw;
        }
    }

private:
    struct Lane {
        Event arrived;
        bool is_empty = true;
    };

    void begin_group(const Parcels& parcels) {
        ready_.record(device_.stream);
        ready_.precede(messages_);
        communicator_.begin_group(parcels, messages_);
    }

    Device& device_;
    Await await_;
    Stream messages_{Stream::urgent};
    Event ready_;
    std::deque<Lane> lanes_;
    NcclCommunicator communicator_;
    std::shared_ptr<const std::function<void()>> check_ =
        std::make_shared<std::function<void()>>([this] { communicator_.is_ready(); });
};

}  // namespace
}  // namespace gpu

std::unique_ptr<Carrier> make_nccl_carrier(Backend& backend, const NcclMember& member) {
    return std::make_unique<gpu::NcclCarrier>(dynamic_cast<gpu::CudaBackend&>(backend).device(),
                                              member);
}

}  // namespace ganglion
