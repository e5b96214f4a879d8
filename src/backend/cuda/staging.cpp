#include <vector>

#include "backend/cuda/cuda_backend.hpp"

namespace ganglion::gpu {
namespace {

/// Used with a CUDA-aware MPI, which can access GPU memory but knows nothing of streams.
class NoStaging final : public DeviceStaging {
public:
    explicit NoStaging(const Stream& work) : work_(work) {}

    void collect(Parcels /*outgoing*/, Parcels /*incoming*/) override { packed_.record(work_); }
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

    void collect(Parcels outgoing, Parcels incoming) override {
        floats_ = 0;
        list_runs(outgoing, sent_);
        list_runs(incoming, received_);
        pinned_ = room_.floats(floats_);
        point_into(sent_, outgoing);
        point_into(received_, incoming);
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
        float* device;
        Index count;
        Index offset;  ///< in the pinned memory

        bool holds(std::span<float> parcel) const {
            return std::less_equal<>()(device, parcel.data()) &&
                   std::less_equal<>()(parcel.data() + parcel.size(), device + count);
        }
    };

    /// Merges buffers into few copies. Most are adjacent in memory, or are one buffer sent to many
    /// ranks.
    void list_runs(Parcels parcels, std::vector<Run>& runs) {
        runs.clear();
        for (const std::span<float> parcel : parcels) {
            if (!runs.empty() && runs.back().holds(parcel)) continue;
            if (runs.empty() || runs.back().device + runs.back().count != parcel.data())
                runs.push_back({parcel.data(), 0, floats_});
            runs.back().count += std::ssize(parcel);
            floats_ += std::ssize(parcel);
        }
    }

    void point_into(const std::vector<Run>& runs, Parcels parcels) const {
        auto run = runs.begin();
        for (std::span<float>& parcel : parcels) {
            if (!run->holds(parcel)) ++run;
            parcel = {pinned_ + run->offset + (parcel.data() - run->device), parcel.size()};
        }
    }

    const Stream& work_;
    const Stream& copies_;
    Event reached_;
    Growing<pinned_floats> room_;
    float* pinned_ = nullptr;
    Index floats_ = 0;
    std::vector<Run> sent_;
    std::vector<Run> received_;
};

}  // namespace

std::unique_ptr<DeviceStaging> CudaBackend::make_staging() {
    if (cuda_aware_) return std::make_unique<NoStaging>(device_.stream);
    return std::make_unique<HostStaging>(device_.stream, messages_);
}

}  // namespace ganglion::gpu
