#pragma once

#include "backend/openmp/kernels.hpp"
#include "backend/openmp/team.hpp"
#include "backend/reference/reference_backend.hpp"

namespace ganglion {

/// Runs SIMD kernels on a team of threads. From ReferenceBackend it inherits the handling of host
/// memory, and any plain loop that tuning would not speed up.
class OpenmpBackend final : public ReferenceBackend {
public:
    /// `simd` is "auto" or the name of a target.
    OpenmpBackend(int threads, const std::string& simd);

    std::string target() const override { return kernels_.name; }
    void run(const Task& task) override;

private:
    using ReferenceBackend::compute;
    void compute(const DenseForward& task);
    void compute(const DenseBackward& task);
    void compute(const SumRows& task);
    void compute(const SumSquares& task);

    void compute(const ConvForward& task);
    void compute(const ConvInputGradient& task);
    void compute(const ConvWeightGradient& task);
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

    void compute(const CopyValues& task);
    void compute(const AddValues& task);
    void compute(const ApplyActivation& task);
    void compute(const ActivationGradient& task);
    void compute(const ApplyDropout& task);
    void compute(const ApplyUpdates& updates);

    Kernels kernels_;
    Team team_;
    Scratch shared_;  ///< operands that are packed once for all threads
};

}  // namespace ganglion
