#pragma once

#include <map>

#include "backend/openmp/followers.hpp"
#include "backend/openmp/race.hpp"
#include "backend/reference/reference_backend.hpp"

namespace ganglion {

struct ElementValues;

/// Runs SIMD kernels on a team of threads. From ReferenceBackend it inherits the handling of host
/// memory, and any plain loop that tuning would not speed up.
class OpenmpBackend final : public ReferenceBackend {
public:
    OpenmpBackend(int threads, const Kernels& kernels);

    std::string target() const override { return kernels_.name; }
    void run(const Task& task) override;
    void run_chain(std::span<const Task> tasks) override;

private:
    // These tasks can lead a chain.
    void compute(const DenseForward& task, Followers& followers);
    void compute(const DenseBackward& task, Followers& followers);
    void compute(const ConvForward& task, Followers& followers);
    void compute(const ConvInputGradient& task, Followers& followers);
    void compute(const PoolBackward& task, Followers& followers);

    using ReferenceBackend::compute;
    void compute(const SumRows& task);
    void compute(const SumSquares& task);

    void compute(const ConvWeightGradient& task);
    void compute(const ConvGradientCopy& task);
    void compute(const PoolForward& task);
    void compute(const ChannelSums& task);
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
    void compute(const ApplyDropout& task);
    void compute(const ApplyUpdates& updates);

    /// Runs element-wise tasks together, on `values`.
    void run_elementwise(const ElementValues& values, std::span<const Task> tasks);
    // These take every term, whether it is zero or not.
    void multiply_all(const DenseForward& task, Followers& followers);
    void multiply_all(const DenseBackward& task, Followers& followers);

    Kernels kernels_;
    Team team_;
    Scratch shared_;     ///< operands that are packed once for all threads
    Scratch leaf_sums_;  ///< of a ChannelSums
    /// Between leaving out zeros and taking them, for each use of a matrix of weights.
    std::map<std::pair<const float*, std::array<Index, 4>>, Race> races_;
};

}  // namespace ganglion
