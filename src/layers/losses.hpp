#pragma once

#include <vector>

#include <ganglion/loss.hpp>

#include "program/builder.hpp"

namespace ganglion {

/// Adds the instructions that turn a microbatch's `outputs` and StepData::targets into
/// StepResults::losses, and that write the gradient of the batch's mean loss into each of
/// `gradients`. The tensors are [this rank's outputs][samples]. `tree` says which outputs each rank
/// holds, unless the goal is `per_pixel`.
void add_loss(ProgramBuilder& program, TreeShape tree, const View& outputs, const Views& gradients);

/// Collective. The index of each sample's largest output; a tie goes to the lowest index.
std::vector<Index> predicted_classes(const LossBatch& batch);

/// The same for outputs that are all on this rank, as [class][anything].
std::vector<Index> largest_of_each(std::span<const float> outputs, Index classes);

/// Collective. The softmax of the outputs, laid out as they are.
void softmax(const LossBatch& batch, std::span<float> probabilities);

}  // namespace ganglion
