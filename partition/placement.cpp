#include "partition/placement.hpp"

#include "partition/grid_choice.hpp"

namespace ganglion {

LayerPlacement place_by_neuron(const GraphNode& layer, int ranks) {
    LayerPlacement placed;
    placed.owners = split_leaves(layer.output.channels, layer.grain, ranks);
    placed.reads = channel_layout(layer.input, Order::samples_last, placed.owners);
    placed.writes = channel_layout(layer.output, Order::samples_last, placed.owners);
    placed.input_gradient = terms_of(placed.reads);
    return placed;
}

LayerPlacement place_on_grid(const GraphNode& layer, const Grid& grid, int ranks) {
    constexpr Order order = Order::samples_last;
    LayerPlacement placed;
    placed.grid = grid;
    placed.owners = neuron_owners(layer, grid, ranks);
    placed.writes = channel_layout(layer.output, order, placed.owners);
    placed.reads = {layer.input, order, {}};
    std::vector<SumPart> parts;
    for (int rank = 0; rank < ranks; ++rank) {
        placed.reads.boxes.push_back(boxes_of(grid.inputs_of(rank), layer.input));
        parts.push_back({grid.inputs_of(rank), grid.neurons_of(rank)});
    }
    placed.input_gradient =
        subtree_terms(parts, grid.rows.total(), layer.grain, layer.input, order);
    if (!grid.splits_inputs()) return placed;

    // The forward sum mirrors the backward one, with the neurons and the inputs exchanged.
    Layout computed{layer.output, order, {}};
    for (SumPart& part : parts) {
        std::swap(part.features, part.summed);
        computed.boxes.push_back(boxes_of(part.features, layer.output));
    }
    placed.partial_sums =
        subtree_terms(parts, grid.columns.total(), layer.input_grain, layer.output, order);
    placed.output = {placed.writes, computed, placed.partial_sums};
    return placed;
}

LayerPlacement place_with_source(const LayerPlacement& source) {
    LayerPlacement placed;
    placed.owners = source.owners;
    placed.bands = source.bands;
    placed.reads = placed.writes = source.writes;
    placed.input_gradient = terms_of(placed.reads);
    return placed;
}

Placement place(const Graph& graph, int ranks, const RunOptions& run) {
    Placement placement;
    const GridChoice choice = choose_grids(graph, ranks, run.dense_split);
    for (const GraphNode& layer : graph.layers) {
        const LayerPlacement* source = layer.source ? &placement.layers[*layer.source] : nullptr;
        LayerPlacement placed =
            layer.type->place(layer, {ranks, source, run, choice.grids[layer.position]});
        if (source != nullptr) placed.input = {source->writes, placed.reads, placed.input_gradient};
        placement.layers.push_back(std::move(placed));
    }
    LayerPlacement& loss = placement.loss;
    loss.owners = split_leaves(graph.output().size(), graph.layers.back().grain, ranks);
    loss.reads = split_layout(graph.output(), loss.owners);
    loss.input_gradient = terms_of(loss.reads);
    loss.input = {placement.layers.back().writes, loss.reads, loss.input_gradient};
    placement.replicas = split_evenly(run.replicas, static_cast<int>(run.replicas));
    return placement;
}

}  // namespace ganglion
