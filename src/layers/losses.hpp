#pragma once

#include <memory>
#include <vector>

#include <ganglion/loss.hpp>
#include <ganglion/options.hpp>

#include "backend/tensor.hpp"

namespace ganglion {

/// A loss on outputs in a back end's memory. Arrays are [this rank's outputs][samples].
class Criterion {
public:
    Criterion() = default;
    Criterion(const Criterion&) = delete;
    Criterion& operator=(const Criterion&) = delete;
    virtual ~Criterion() = default;

    /// Collective. Each sample's loss. The targets and the losses are in host memory.
    virtual void forward(const Tensor& outputs, std::span<const float> targets,
                         std::span<float> losses) = 0;
    /// The gradient of the latest losses' sum, divided by `batch`.
    virtual void backward(float* gradient, Index batch) = 0;
};

/// With no `own` loss, it is the built-in one of this kind. The tree is that of the outputs.
std::unique_ptr<Criterion> make_criterion(Backend& backend, ReductionTree& tree, LossKind kind,
                                          std::unique_ptr<Loss> own);

/// Collective. Each sample's largest output; a tie goes to the lowest index.
std::vector<Index> predicted_classes(const LossBatch& batch);

/// Collective. Softmax of the outputs, in the arrays' layout.
void softmax(const LossBatch& batch, std::span<float> probabilities);

}  // namespace ganglion
