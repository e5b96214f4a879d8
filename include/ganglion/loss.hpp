#pragma once

/// \file
/// The interface for a loss function of your own.

#include <span>
#include <string>

#include <ganglion/reduction_tree.hpp>

namespace ganglion {

/// This rank's part of the last layer's outputs for one batch. The arrays have a row for each of
/// this rank's outputs, and a column for each sample.
struct LossBatch {
    /// The tree for sums over all outputs. Its elements() are this rank's outputs, and may be
    /// empty.
    ReductionTree& tree;
    Index samples;  ///< the number of columns
    std::span<const float> outputs;
    std::span<const float> targets;  ///< a class arrives as a one-hot vector

    /// The position in the arrays of a sample's value for an output, given by its global index.
    Index at(Index output, Index sample) const { return (output - first) * samples + sample; }
    Index first = tree.elements().begin;  ///< the global index of this rank's first output
};

/// A loss over outputs that are split across ranks. Derive from it to train with your own.
class Loss {
public:
    Loss() = default;
    Loss(const Loss&) = delete;
    Loss& operator=(const Loss&) = delete;
    virtual ~Loss() = default;

    /// Collective. Writes each sample's loss to `losses`, which must be the same on every rank, and
    /// its gradient for this rank's outputs to `gradient`, which is laid out as the outputs are.
    /// The trainer takes the mean over the samples.
    virtual void evaluate(const LossBatch& batch, std::span<float> losses,
                          std::span<float> gradient) = 0;
};

}  // namespace ganglion
