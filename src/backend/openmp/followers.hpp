#pragma once

#include <atomic>
#include <functional>
#include <span>

#include "backend/openmp/kernels.hpp"
#include "backend/openmp/prefetcher.hpp"
#include "backend/openmp/team.hpp"

namespace ganglion {

/// Computes a ChannelSums one leaf at a time, in any order and on any thread. A leaf is one row of
/// one leaf of samples.
class ChannelSummer {
public:
    ChannelSummer(const ChannelSums& task, const Kernels& kernels, Scratch& memory);

    Index leaves() const { return sample_leaves_ * task_.out.rows.size(); }
    void sum_leaf(Index leaf) const;
    /// Notes that some values of the image are ready, and sums each leaf that this completes.
    void take(Patch values);
    /// After all leaves.
    void join() const;

private:
    /// `count` values between `first` and the end of its leaf are ready.
    void count_ready(Index first, Index count);
    Index end_of_leaf(Index value) const;

    const ChannelSums& task_;
    const Kernels& kernels_;
    Index room_;
    Index sample_leaves_;
    Index leaf_floats_;  ///< of a whole leaf of samples in one row
    float* sums_;        ///< [leaf of samples][row][2][room]
    std::vector<std::atomic<Index>> ready_;
};

/// The later tasks of a chain. A kernel hands them each patch of its output while that is in the
/// cache. See Backend::run_chain().
class Followers {
public:
    Followers(const Kernels& kernels, const float* output, std::span<const Task> tasks,
              Scratch& memory);

    /// These put a function that is fused into the kernel's own task before all others.
    void activate_first(Activation kind, float* values);
    void derive_first(Activation kind, const float* saved, float* gradient);

    /// Of each value, in multiply-adds.
    Index cost() const;
    /// Asks for the values that they will read beside those of the kernel.
    void prefetch(Prefetcher& prefetcher, Patch patch) const {
        for (const float* array : others_) prefetcher.add(array, patch);
    }
    /// Every value of the output must be in exactly one patch. Any thread may call this.
    void take(Patch patch);
    /// After all patches.
    void finish() const;

private:
    struct Step {
        std::function<void(Range values)> run;
        Index cost;
    };

    void append(const ApplyActivation& task);
    void append(const ActivationGradient& task);
    void append(const AddValues& task);
    void append(const ApplyDropout& task);
    void append(const ChannelMap& task);
    void append(const Map& task);
    template <class Kind>
    void put_first(const Kind& task);
    void note_arrays(std::initializer_list<const float*> arrays);

    const Kernels& kernels_;
    const float* output_;
    std::vector<Step> steps_;
    std::optional<ChannelSummer> summer_;
    std::vector<const float*>
        others_;  ///< the arrays that the steps use, beside the kernel's output
};

/// Of one value, in multiply-adds.
inline Index activation_cost(Activation kind) {
    const bool is_simple = kind == Activation::identity || kind == Activation::relu ||
                           kind == Activation::leaky_relu || kind == Activation::relu6;
    return is_simple ? stream_cost : 8 * stream_cost;
}

}  // namespace ganglion
