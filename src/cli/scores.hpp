#pragma once

// Scores as the commands print them.

#include "cli/commands.hpp"

namespace ganglion::cli {

/// Adds every score that there is, each under `prefix` and its name. The accuracy may be null.
void add_scores(Json& json, const std::string& prefix, const Score& score);

/// The confusion matrix beside each class's scores, after a blank line. It is empty if there are
/// no classes, or too many for a terminal.
std::string class_table(const Score& score, const std::vector<std::string>& classes);

}  // namespace ganglion::cli
