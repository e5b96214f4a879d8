#include "comm/mpi_carrier.hpp"

#include <deque>

#include "comm/gpus.hpp"

namespace ganglion {
namespace {

class MpiCarrier final : public Carrier {
public:
    MpiCarrier(const Communicator& ranks, Backend& backend)
        : ranks_(ranks.subgroup(0)), backend_(backend) {}

    std::string description() const override {
        return mpi_is_cuda_aware() ? "through a CUDA-aware MPI"
                                   : "through MPI, and are staged through the host";
    }

    void start(std::size_t number, const Parcels& parcels) override {
        while (lanes_.size() <= number) lanes_.push_back({Messages(ranks_)});
        if (parcels.empty()) return;
        Lane& lane = lanes_[number];
        lane.parcels = parcels;
        lane.state = Lane::listed;
        held_.push_back(number);
        if (!backend_.asynchronous()) return flush(number);
        if (!lane.staging) lane.staging = backend_.make_staging();
        lane.staging->collect(lane.parcels);
    }

    /// A GPU's lists are held back while it makes their values. They reach MPI in their order.
    void flush(std::size_t number) override {
        for (; lanes_[number].state == Lane::listed; held_.pop_front()) {
            Lane& lane = lanes_[held_.front()];
            if (lane.staging) lane.staging->wait();
            for (const auto& [peer, bytes] : lane.parcels.receives)
                lane.messages.receive(peer, bytes);
            for (const auto& [peer, bytes] : lane.parcels.sends) lane.messages.send(peer, bytes);
            lane.state = Lane::under_way;
            ++under_way_;
        }
    }

    /// A GPU has its next work queued by now, and runs it while the host waits here.
    void finish(std::size_t number) override {
        Lane& lane = lanes_[number];
        if (lane.state == Lane::idle) return;
        flush(number);
        lane.state = Lane::idle;
        --under_way_;
        lane.messages.wait();
        if (lane.staging) lane.staging->deliver();
    }

    void progress() override {
        if (under_way_ > 0) ranks_.progress();
    }

private:
    /// Its lists share their pinned memory.
    struct Lane {
        enum State { idle, listed, under_way };

        Messages messages;
        std::unique_ptr<DeviceStaging> staging{};
        Parcels parcels{};
        State state = idle;
    };

    Communicator ranks_;
    Backend& backend_;
    std::deque<Lane> lanes_;
    std::deque<std::size_t> held_;  ///< the lanes that are listed, the earliest first
    Index under_way_ = 0;
};

}  // namespace

std::unique_ptr<Carrier> make_mpi_carrier(const Communicator& ranks, Backend& backend) {
    return std::make_unique<MpiCarrier>(ranks, backend);
}

}  // namespace ganglion
