#pragma once

#include <span>

#include <ganglion/analysis.hpp>

namespace ganglion {

/// Chooses the token numbered `turn` of the continuation numbered `sample`. It depends only on the
/// arguments, and a tie goes to the lowest token.
Index sample_token(std::span<const float> logits, const GenerateOptions& options, Index turn,
                   Index sample = 0);

}  // namespace ganglion
