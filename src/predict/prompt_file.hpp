#pragma once

#include <ganglion/analysis.hpp>

namespace ganglion {

/// Reads JSON Lines, in which each record has `tokens`, `prompt` or `messages`.
std::vector<Prompt> read_prompts(const Path& file);

}  // namespace ganglion
