#pragma once

#include <optional>

#include "backend/cuda/bfloat16/tensor_cores.hpp"
#include "backend/cuda/cublas.hpp"
#include "backend/cuda/runtime.hpp"
#include "backend/gpu.hpp"

namespace ganglion::gpu {

/// Kernels on one GPU, in one stream. Only a download, or a wait, blocks the host.
class CudaBackend final : public Backend {
public:
    CudaBackend(const Gpu& opened, Math math, bool cuda_aware);

    std::string target() const override { return name_; }
    std::string device_name() const override {
        return "GPU " + std::to_string(number_) + ", " + name_;
    }
    void wait() override;
    bool is_busy() override { return !device_.stream.is_done(); }
    void run(const Task& task) override;
    std::unique_ptr<DeviceStaging> make_staging() override;
    std::unique_ptr<StepSlot> make_step_slot() override;
    std::optional<std::string> take_note() override { return tensor_cores_.take_note(); }

    Device& device() { return device_; }
    const TensorCores& tensor_cores() const { return tensor_cores_; }

    Buffer allocate(Index count) override;
    void upload(std::span<const float> from, float* to) override;
    void download(const float* from, std::span<float> to) override;
    void download_settled(const float* from, std::span<float> to) override;

    // The kernels. They are public because nvcc allows no device lambda in a private function.
    void compute(const DenseForward& task);
    void compute(const DenseBackward& task);
    void compute(const SumRows& task);
    void compute(const SumSquares& task);

    void compute(const ConvForward& task);
    void compute(const ConvInputGradient& task);
    void compute(const ConvWeightGradient& task);
    void compute(const ConvGradientCopy& task);
    void compute(const PoolForward& task);
    void compute(const PoolBackward& task);
    void compute(const ChannelSums& task);
    void compute(const ChannelMap& task);
    void compute(const Resample& task);

    void compute(const AttentionForward& task);
    void compute(const AttentionBackward& task);
    void compute(const Map& task);
    void compute(const Fold& task);

    void compute(const RoundedProduct& task);
    void compute(const RoundedAttentionForward& task);
    void compute(const RoundedAttentionBackward& task);

    void compute(const Clear& task);
    void compute(const CopyValues& task);
    void compute(const AddValues& task);
    void compute(const AddRows& task);
    void compute(const ApplyActivation& task);
    void compute(const ActivationGradient& task);
    void compute(const ApplyDropout& task);
    void compute(const ApplyUpdates& updates);

private:
    /// Uploads and downloads pass through these in turn, so that the host can fill one while the
    /// GPU reads another.
    struct Transit {
        Growing<pinned_floats> room;
        Event used;
    };
    static constexpr Index transit_floats = Index{1} << 20;

    Transit& free_transit();

    std::string name_;
    int number_;
    bool cuda_aware_;
    Device device_;
    TensorCores tensor_cores_;
    Stream messages_;  ///< for the copies to and from MPI
    Stream settled_copies_;
    Growing<pinned_floats> settled_room_;
    std::array<Transit, 8> transits_;
    std::size_t transits_taken_ = 0;  ///< since the last wait
    std::optional<Cublas> cublas_;    ///< for `math = "fast"`
};

}  // namespace ganglion::gpu
