#pragma once

#include "layers/op.hpp"

namespace ganglion {

std::unique_ptr<Op> make_dense_op(const OpSetting& setting);

/// `blocks = "ranks"` means the ranks of a run's first launch. This replaces it, wherever `model`
/// says it, by the count in the model that an earlier launch stored.
void adopt_block_counts(Model& model, const Model& earlier);

}  // namespace ganglion
