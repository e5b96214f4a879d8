#pragma once

#include <vector>

#include <ganglion/loss.hpp>

#include "program/builder.hpp"

namespace ganglion {

/// Adds the instructions of the goal's loss number `which`. They turn a microbatch's `outputs` and
/// its targets into StepResults::losses, and write the gradient of the batch's loss into each of
/// `gradients`. The tensors are [this rank's outputs][samples].
void add_loss(ProgramBuilder& program, std::size_t which, const View& outputs,
              const Views& gradients);

/// Collective. The index of each sample's largest output; a tie goes to the lowest index.
std::vector<Index> predicted_classes(const LossBatch& batch);

/// The same for outputs that are all on this rank, as [class][anything].
std::vector<Index> largest_of_each(std::span<const float> outputs, Index classes);

/// Collective. The softmax of the outputs, laid out as they are.
void softmax(const LossBatch& batch, std::span<float> probabilities);

}  // namespace ganglion
