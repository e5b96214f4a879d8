#pragma once

#include <memory>
#include <vector>

#include <ganglion/loss.hpp>
#include <ganglion/options.hpp>

namespace ganglion {

std::unique_ptr<Loss> make_loss(LossKind kind);

/// Collective. Each sample's largest output; a tie goes to the lowest index.
std::vector<Index> predicted_classes(const LossBatch& batch);

/// Collective. Softmax of the outputs, in the arrays' layout.
void softmax(const LossBatch& batch, std::span<float> probabilities);

}  // namespace ganglion
