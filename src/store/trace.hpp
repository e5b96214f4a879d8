#pragma once

#include "store/checkpoint.hpp"

namespace ganglion {

/// Collective. The last step of `record`, from an engine that has kept that step's gradients and
/// not yet applied them. `samples` are the batch's rows in the data. The job's `trace_layers` and
/// `trace_tensors` narrow it.
Contents trace_contents(const Engine& engine, const RunRecord& record,
                        const std::vector<Index>& samples);

}  // namespace ganglion
