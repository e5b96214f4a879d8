#pragma once

#include <ganglion/model.hpp>

namespace ganglion {

/// `blocks = "ranks"` means the ranks of a run's first launch. This replaces it, wherever `model`
/// says it, by the count in the model that an earlier launch stored.
void adopt_block_counts(Model& model, const Model& earlier);

}  // namespace ganglion
