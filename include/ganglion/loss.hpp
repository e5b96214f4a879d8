#pragma once

#include <span>
#include <string>

#include <ganglion/reduction_tree.hpp>

namespace ganglion {

/// This rank's share of a batch at the last layer. Arrays are [this rank's outputs][samples].
struct LossBatch {
    ReductionTree& tree;  ///< over all outputs; tree.elements() are this rank's, and may be none
    Index samples;
    std::span<const float> outputs;
    std::span<const float> targets;  ///< a class arrives as a one-hot vector

    /// Where a global output index lies in the arrays.
    Index at(Index output, Index sample) const { return (output - first) * samples + sample; }
    Index first = tree.elements().begin;
};

/// A loss over outputs that are split across ranks. Derive from it to train with your own.
class Loss {
public:
    Loss() = default;
    Loss(const Loss&) = delete;
    Loss& operator=(const Loss&) = delete;
    virtual ~Loss() = default;

    /// Collective. Writes each sample's loss, the same on every rank, and its gradient for this
    /// rank's outputs. The trainer takes the mean over the samples.
    virtual void evaluate(const LossBatch& batch, std::span<float> losses,
                          std::span<float> gradient) = 0;
};

}  // namespace ganglion
