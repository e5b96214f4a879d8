#include <vector>

#include "backend/cuda/cuda_backend.hpp"

namespace ganglion::gpu {
namespace {

/// Used with a CUDA-aware MPI, which can access GPU memory but knows nothing of streams.
class NoStaging final : public DeviceStaging {
public:
    explicit NoStaging(const Stream& work) : work_(work) {}

    void collect(Parcels& /*parcels*/) override { packed_.record(work_); }
    void wait() override { packed_.wait(); }
    void deliver() override {}

private:
    const Stream& work_;
    Event packed_;
};

/// Copies message buffers through pinned memory, in a separate stream from the kernels.
class HostStaging final : public DeviceStaging {
public:
    HostStaging(const Stream& work, const Stream& copies) : work_(work), copies_(copies) {}

    void collect(Parcels& parcels) override {
        bytes_ = 0;
        list_runs(parcels.sends, sent_);
        list_runs(parcels.receives, received_);
        pinned_ = reinterpret_cast<std::byte*>(room_.floats(divide_up(bytes_, sizeof(float))));
        point_into(sent_, parcels.sends);
        point_into(received_, parcels.receives);
        reached_.record(work_);
        reached_.precede(copies_);
        for (const Run& run : sent_)
            copies_.copy(run.device, pinned_ + run.offset, run.count, cudaMemcpyDeviceToHost);
        reached_.record(copies_);
    }

    void wait() override { reached_.wait(); }

    void deliver() override {
        for (const Run& run : received_)
            copies_.copy(pinned_ + run.offset, run.device, run.count, cudaMemcpyHostToDevice);
        reached_.record(copies_);
        reached_.precede(work_);
    }

private:
    /// Device memory that one copy moves.
    struct Run {
        std::byte* device;
        Index count;
        Index offset;  ///< in the pinned memory

        bool holds(std::span<std::byte> buffer) const {
            return std::less_equal<>()(device, buffer.data()) &&
                   std::less_equal<>()(buffer.data() + buffer.size(), device + count);
        }
    };

    /// Merges buffers into few copies. Most are adjacent in memory, or are one buffer sent to many
    /// ranks.
    void list_runs(const std::vector<Parcel>& parcels, std::vector<Run>& runs) {
        runs.clear();
        for (const auto& [peer, buffer] : parcels) {
            if (!runs.empty() && runs.back().holds(buffer)) continue;
            if (runs.empty() || runs.back().device + runs.back().count != buffer.data())
                runs.push_back({buffer.data(), 0, bytes_});
            runs.back().count += std::ssize(buffer);
            bytes_ += std::ssize(buffer);
        }
    }

    void point_into(const std::vector<Run>& runs, std::vector<Parcel>& parcels) const {
        auto run = runs.begin();
        for (auto& [peer, buffer] : parcels) {
            if (!run->holds(buffer)) ++run;
            buffer = {pinned_ + run->offset + (buffer.data() - run->device), buffer.size()};
        }
    }

    const Stream& work_;
    const Stream& copies_;
    Event reached_;
    Growing<pinned_floats> room_;
    std::byte* pinned_ = nullptr;
    Index bytes_ = 0;
    std::vector<Run> sent_;
    std::vector<Run> received_;
};

}  // namespace

std::unique_ptr<DeviceStaging> CudaBackend::make_staging() {
    if (cuda_aware_) return std::make_unique<NoStaging>(device_.stream);
    return std::make_unique<HostStaging>(device_.stream, messages_);
}

}  // namespace ganglion::gpu
