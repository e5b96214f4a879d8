#pragma once

// Turns rows of examples into the tokens, the sequences and the targets of a step.

#include "data/examples.hpp"
#include "program/feeds.hpp"

namespace ganglion {

/// The positions of a batch: those of its longest row, rounded up so that few different lengths
/// occur, and at most the model's.
Index padded_length(const Dataset& data, std::span<const Index> samples, Index most);

/// Appends the tokens and the sequences of some rows, each padded to `positions`.
void load_examples(const Dataset& data, std::span<const Index> samples, Index positions,
                   StepData& step);

/// A column's target is the next token of its example. It is -1 where there is none, where that has
/// the weight 0, and where the model ignores it.
LossData next_tokens(const Dataset& data, std::span<const Index> samples, Index positions,
                     const ModelInterface& model);

/// How many targets that leaves.
Index target_count(const Dataset& data, std::span<const Index> samples,
                   const ModelInterface& model);

/// The tokens of some samples of a sequence model, without any padding.
Index token_count(const Dataset& data, std::span<const Index> samples);

}  // namespace ganglion
