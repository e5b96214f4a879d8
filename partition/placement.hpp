#pragma once

// Which rank holds and computes each part of a model. A placement is a pure function of the model,
// the rank count and the [run] settings.

#include <vector>

#include <ganglion/options.hpp>

#include "job/graph.hpp"
#include "partition/edge.hpp"
#include "partition/grid.hpp"

namespace ganglion {

/// What each rank reads, computes and holds of one layer. The ranks are those of one replica.
struct LayerPlacement {
    Layout reads;          ///< the input, with its ghosts
    Layout writes;         ///< the output, and its gradient
    Terms input_gradient;  ///< the pieces in which the backward pass leaves the input's gradient
    Split owners;          ///< splits the neurons, and so the rows of each parameter
    Split blocks;          ///< splits a ghost layer's blocks
    Split bands;           ///< splits the output's pixel rows, if the layer is split by rows

    /// For a fully connected layer: which rank holds which weights.
    Grid grid;
    /// If the grid splits the inputs: the pieces in which the forward pass leaves the output, and
    /// the edge that adds them on the owners and brings the output's gradient back.
    Terms partial_sums;
    Edge output;

    /// For a layer with a sliding window: fetches the ghosts of the output's gradient.
    ExchangeRoute gradient_ghosts;
    /// Delivers the input, and returns its gradient. place() sets it from the fields above.
    Edge input;

    bool banded() const { return !bands.starts.empty(); }
    /// What the ranks divide: the rows of pixels if the layer is banded, or else the neurons.
    const Split& work_split() const { return banded() ? bands : owners; }
    /// A rank's part of that. On a grid, it shares its neurons with the other ranks of its row.
    Range work_of(int rank) const {
        return grid.splits_inputs() ? grid.neurons_of(rank) : work_split().of(rank);
    }
    int busy_ranks() const {
        return grid.splits_inputs() ? grid.busy_ranks() : work_split().busy_ranks();
    }
    /// The neurons whose parameters a rank needs. With bands, that is all of them.
    Range held_neurons(int rank) const {
        return banded() ? Range{0, owners.total()} : owners.of(rank);
    }
};

/// The arguments that a layer type gets when it places a layer.
struct PlacementRequest {
    int ranks;
    const LayerPlacement* source;  ///< the layer that it reads; null for the model's input
    const RunOptions& run;
    const std::optional<Grid>& grid;  ///< for a layer that `can_split_inputs`
};

struct Placement {
    std::vector<LayerPlacement> layers;
    LayerPlacement loss;  ///< it reads the last layer's outputs, in whole leaves
    Split replicas;       ///< one item for each replica

    /// The number of ranks in one replica.
    int ranks() const { return loss.owners.ranks(); }
};

/// Places every layer and the loss. `ranks` is the number of ranks in one replica.
Placement place(const Graph& graph, int ranks, const RunOptions& run = {});

/// Ranks own whole leaves of neurons, and each neuron reads the input neuron of its own index.
LayerPlacement place_by_neuron(const GraphNode& layer, int ranks);

/// Each neuron reads the whole input, and the ranks hold the blocks of a grid.
LayerPlacement place_on_grid(const GraphNode& layer, const Grid& grid, int ranks);

/// Keeps the source's layout, so each value is processed on the rank that already holds it.
LayerPlacement place_with_source(const LayerPlacement& source);

}  // namespace ganglion
