#pragma once

// Cuts the list of layers into the stages of a pipeline, and into the segments that are recomputed
// in the backward pass.

#include "job/graph.hpp"
#include "partition/split.hpp"

namespace ganglion {

/// Splits the layers into stages of at least one layer each, so that the slowest stage is within 2%
/// of as fast as possible. Within that limit, each cut goes where the fewest values cross it.
Split cut_into_stages(const Graph& graph, int stages);

/// Cuts `layers` into segments for recomputing, so that little memory is needed. That memory is the
/// values that cross the cuts, kept for `in_flight` microbatches at a time, plus the activations of
/// the largest segment.
std::vector<Range> cut_into_segments(const Graph& graph, Range layers, Index in_flight);

}  // namespace ganglion
