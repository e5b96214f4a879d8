#pragma once

#include <span>

#include <ganglion/analysis.hpp>

namespace ganglion {

/// Which random numbers a prompt's continuation number `sample` draws. Those of the first depend on
/// the seed alone, as with a single prompt. The others differ from prompt to prompt, so that the
/// groups of reinforcement learning are independent.
Index stream_of(std::span<const Index> prompt, Index sample);

/// Chooses the token numbered `turn` of a continuation. It depends only on the
/// arguments, and a tie goes to the lowest token.
Index sample_token(std::span<const float> logits, const GenerateOptions& options, Index turn,
                   Index stream = 0);

}  // namespace ganglion
