#pragma once

// Chooses the grids of a model's dense layers, by an estimate of the busiest rank's time.

#include <optional>
#include <vector>

#include <ganglion/options.hpp>

#include "job/graph.hpp"
#include "partition/grid.hpp"

namespace ganglion {

struct GridChoice {
    /// One for each layer. It is empty unless the layer `can_split_inputs`.
    std::vector<std::optional<Grid>> grids;
    /// The estimated time of those layers and their messages for one sample, in multiply-adds.
    double cost = 0;
};

/// `ranks` is the number of ranks in one replica.
GridChoice choose_grids(const Graph& graph, int ranks, std::optional<DenseSplit> setting);

/// The grid of one column, in which each rank has whole neurons.
Grid grid_by_neurons(const GraphNode& layer, int ranks);

/// Assigns an owner to each neuron whose value is a sum over several ranks. A normalisation layer
/// with the default grain is split in the same way, so it can read these values without messages.
Split spread_neurons(Index neurons, Index grain, int ranks);

/// Which of `ranks` ranks owns each neuron: its bias, its output and the gradient of that.
Split neuron_owners(const GraphNode& layer, const Grid& grid, int ranks);

}  // namespace ganglion
