#pragma once

#include "cli/commands.hpp"

namespace ganglion::cli {

/// The instructions of a benchmark with a profile: each one, and then the totals for each name.
Outcome describe_profile(const Benchmark& result);

}  // namespace ganglion::cli
