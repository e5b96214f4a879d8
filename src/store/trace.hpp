#pragma once

#include "store/checkpoint.hpp"

namespace ganglion {

/// A layer's output in the latest step, or the gradient of that.
Entry activation_entry(const Engine& engine, std::size_t position, bool gradient);

/// Collective. The contents of a trace of the last step in `record`. The engine must have kept that
/// step's gradients and not yet applied them. `samples` are the batch's rows in the data. The job's
/// `trace_layers` and `trace_tensors` choose the tensors.
Contents trace_contents(const Engine& engine, const RunRecord& record,
                        const std::vector<Index>& samples);

}  // namespace ganglion
