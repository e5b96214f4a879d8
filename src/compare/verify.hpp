#pragma once

#include <ganglion/analysis.hpp>

#include "data/files.hpp"

namespace ganglion {

/// Collective. verify(), on data that need not come from the job's files.
Verification verify(const Context& context, const Job& job, Index steps, const DataLoader& load);

}  // namespace ganglion
