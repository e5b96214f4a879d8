#pragma once

// Continues many sequences side by side, with the keys and values of their earlier tokens in a
// cache.

#include <ganglion/analysis.hpp>

#include "runtime/engine.hpp"

namespace ganglion {

struct ContinuationRules {
    const GenerateOptions& options;
    Index window;   ///< past this many tokens, the latest are read again from position 0
    Index choices;  ///< the tokens below this may be drawn
    /// Collective. Whether the sequence of this number has ended with its latest token.
    std::function<bool(std::size_t)> has_ended;
};

/// Collective. Fills in the new tokens of each sequence, whose `prompt_tokens` are set. Sequence i
/// is sample i % `options.samples` of its prompt.
void continue_all(Engine& engine, std::span<Generated> sequences, const ContinuationRules& rules);

}  // namespace ganglion
