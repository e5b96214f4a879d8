#pragma once

// Which rank holds and computes each part of a model. A placement is a pure function of the model,
// the rank count and the [run] settings.

#include <vector>

#include <ganglion/options.hpp>

#include "job/graph.hpp"
#include "partition/edge.hpp"
#include "partition/grid.hpp"

namespace ganglion {

/// How a tensor gets from its owners to the ranks that compute with it, and how sums get back.
struct Connection {
    Layout reads;  ///< what those ranks need, with their ghosts
    Terms terms;   ///< the pieces in which they leave a sum of the same shape
    Edge edge;

    /// Plans the edge from the other two.
    void connect(const Layout& owned) { edge = {owned, reads, terms}; }
};

/// What each rank reads, computes and holds of one layer. The ranks are those of one stage.
struct LayerPlacement {
    /// One for each input. Their terms are those of its gradient, and place() connects them.
    std::vector<Connection> inputs = std::vector<Connection>(1);
    Layout writes;            ///< the output, and its gradient
    Split owners;             ///< splits the neurons, and so the rows of each parameter
    Split transposed_owners;  ///< splits the rows of a transposed weight, in place of `owners`
    Split blocks;             ///< splits a ghost layer's blocks
    Split bands;              ///< splits the output's pixel rows, if the layer is split by rows
    Split input_bands;        ///< splits the input's, for a layer that sums over those rows

    /// For a fully connected layer: which rank holds which weights.
    Grid grid;
    /// Used if the forward pass leaves the output in terms. The output's gradient is then read.
    Connection output;

    /// For a layer with a sliding window: fetches the ghosts that its adjoint needs.
    ExchangeRoute gradient_ghosts;

    Connection& input() { return inputs[0]; }
    const Connection& input() const { return inputs[0]; }
    bool banded() const { return !bands.starts.empty(); }
    const Split& weight_owners() const {
        return transposed_owners.starts.empty() ? owners : transposed_owners;
    }
    /// What the ranks divide: the rows of pixels if the layer is banded, or else the weight's rows.
    const Split& work_split() const { return banded() ? bands : weight_owners(); }
    /// A rank's part of that. On a grid, it shares its neurons with the other ranks of its row.
    Range work_of(int rank) const {
        return grid.splits_inputs() ? grid.neurons_of(rank) : work_split().of(rank);
    }
    int busy_ranks() const {
        return grid.splits_inputs() ? grid.busy_ranks() : work_split().busy_ranks();
    }
};

/// The arguments that a layer type gets when it places a layer.
struct PlacementRequest {
    int ranks;
    const LayerPlacement* source;  ///< the first layer that it reads; null if there is none
    const RunOptions& run;
    const std::optional<Grid>& grid;  ///< for a layer that `can_split_inputs`
};

/// A rank's place in a launch. The ranks of a stage are consecutive, and so are a replica's stages.
struct RankCoordinates {
    int rank = 0;  ///< among those that share the stage's layers
    int stage = 0;
    int replica = 0;
};

struct Placement {
    std::vector<LayerPlacement> layers;
    std::vector<LayerPlacement> losses;  ///< each reads one of the graph's outputs, in whole leaves
    std::vector<LayerPlacement>
        pixel_losses;  ///< the same in bands, for an image with a class for each pixel

    Split stages;    ///< splits the layers
    Split pipeline;  ///< one item for each stage
    Split replicas;  ///< one item for each replica
    Butterfly over_replicas;
    Index microbatch = 0;  ///< these two are as in RunOptions
    bool recompute = false;

    /// Sets the members from `stages` on, which do not depend on the others.
    void arrange(const Graph& graph, const RunOptions& run);

    /// The number of ranks in one stage.
    int ranks() const { return losses[0].owners.ranks(); }
    bool pipelined() const { return stages.ranks() > 1; }
    int stage_of(std::size_t layer) const { return stages.owner(static_cast<Index>(layer)); }
    /// How many microbatches a stage takes forward before it takes the first backward.
    Index passes_in_flight(int stage) const { return stages.ranks() - stage; }

    RankCoordinates coordinates_of(int rank) const {
        return {rank % ranks(), rank / ranks() % stages.ranks(), rank / ranks() / stages.ranks()};
    }
    int rank_of(RankCoordinates coordinates) const {
        return (coordinates.replica * stages.ranks() + coordinates.stage) * ranks() +
               coordinates.rank;
    }
    /// One of a layer's splits, over all ranks of a replica. Those of other stages have nothing.
    Split in_replica(std::size_t layer, Split split) const;
};

/// Places every layer and the loss. `ranks` is the number of ranks in one stage.
Placement place(const Graph& graph, int ranks, const RunOptions& run = {});

/// Ranks own whole leaves of neurons, and each neuron reads the input neuron of its own index.
LayerPlacement place_by_neuron(const GraphNode& layer, int ranks);

/// Each neuron reads the whole input, and the ranks hold the blocks of a grid.
LayerPlacement place_on_grid(const GraphNode& layer, const Grid& grid, int ranks);

}  // namespace ganglion
