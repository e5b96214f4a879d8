#pragma once

// Cuts the list of layers into runs: the stages of a pipeline, and the segments that are computed
// again going backward.

#include "job/graph.hpp"
#include "partition/split.hpp"

namespace ganglion {

/// Gives each stage at least one layer. The dearest stage is within 2% of the cheapest possible,
/// and within that the cuts lie where the fewest values cross them.
Split cut_into_stages(const Graph& graph, int stages);

/// Cuts some layers so that the values that cross the cuts, plus those of the largest segment, are
/// few. `in_flight` is the number of microbatches for which the former are kept at a time.
std::vector<Range> cut_into_segments(const Graph& graph, Range layers, Index in_flight);

}  // namespace ganglion
