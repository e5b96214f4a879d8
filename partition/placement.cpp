#include "partition/placement.hpp"

namespace ganglion {

LayerPlacement place_by_neuron(const GraphNode& layer, int ranks) {
    LayerPlacement placed;
    placed.owners = split_leaves(layer.output.channels, layer.grain, ranks);
    placed.reads = channel_layout(layer.input, Order::samples_last, placed.owners);
    placed.writes = channel_layout(layer.output, Order::samples_last, placed.owners);
    placed.input_gradient = terms_of(placed.reads);
    return placed;
}

LayerPlacement place_fully_connected(const GraphNode& layer, int ranks) {
    LayerPlacement placed;
    placed.owners = split_leaves(layer.output.channels, layer.grain, ranks);
    placed.writes = channel_layout(layer.output, Order::samples_last, placed.owners);
    placed.reads = {layer.input, Order::samples_last, std::vector<Boxes>(ranks)};
    placed.input_gradient =
        subtree_terms(placed.owners, layer.grain, layer.input, Order::samples_last);
    for (const Term& term : placed.input_gradient.terms) placed.reads.boxes[term.rank] = term.boxes;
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
    for (const GraphNode& layer : graph.layers) {
        const LayerPlacement* source = layer.source ? &placement.layers[*layer.source] : nullptr;
        LayerPlacement placed = layer.type->place(layer, {ranks, source, run});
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
