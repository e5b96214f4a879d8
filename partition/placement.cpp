#include "partition/placement.hpp"

#include "partition/grid_choice.hpp"
#include "partition/stages.hpp"

namespace ganglion {

namespace {

void place_loss(const GraphNode& layer, int ranks, Placement& placement) {
    const Shape output = layer.output;
    const LayerPlacement& source = placement.layers[layer.position];
    const auto connect = [&](LayerPlacement& loss, const Layout& reads) {
        loss.input() = {reads, terms_of(reads), {}};
        loss.input().connect(source.writes);
    };
    LayerPlacement& by_value = placement.losses.emplace_back();
    by_value.owners = split_leaves(output.size(), layer.grain, ranks);
    connect(by_value, split_layout(output, by_value.owners));
    LayerPlacement& by_pixel = placement.pixel_losses.emplace_back();
    if (!output.image) return;
    by_pixel.bands = source.banded() ? source.bands : split_leaves(output.rows, 1, ranks);
    connect(by_pixel, band_layout(output, by_pixel.bands, Order::samples_last));
}

}  // namespace

LayerPlacement place_by_neuron(const GraphNode& layer, int ranks) {
    LayerPlacement placed;
    placed.owners = split_leaves(layer.output.channels, layer.grain, ranks);
    placed.input().reads = channel_layout(layer.input, Order::samples_last, placed.owners);
    placed.writes = channel_layout(layer.output, Order::samples_last, placed.owners);
    placed.input().terms = terms_of(placed.input().reads);
    return placed;
}

LayerPlacement place_on_grid(const GraphNode& layer, const Grid& grid, int ranks) {
    constexpr Order order = Order::samples_last;
    LayerPlacement placed;
    placed.grid = grid;
    placed.owners = neuron_owners(layer, grid, ranks);
    placed.writes = channel_layout(layer.output, order, placed.owners);
    placed.input().reads = {layer.input, order, {}};
    std::vector<SumPart> parts;
    for (int rank = 0; rank < ranks; ++rank) {
        placed.input().reads.boxes.push_back(boxes_of(grid.inputs_of(rank), layer.input));
        parts.push_back({grid.inputs_of(rank), grid.neurons_of(rank)});
    }
    placed.input().terms = subtree_terms(parts, grid.rows.total(), layer.grain, layer.input, order);
    if (!grid.splits_inputs()) return placed;

    // The forward sum mirrors the backward one, with the neurons and the inputs exchanged.
    placed.output.reads = {layer.output, order, {}};
    for (SumPart& part : parts) {
        std::swap(part.features, part.summed);
        placed.output.reads.boxes.push_back(boxes_of(part.features, layer.output));
    }
    placed.output.terms =
        subtree_terms(parts, grid.columns.total(), layer.weights.input_grain, layer.output, order);
    placed.output.connect(placed.writes);
    return placed;
}

void Placement::arrange(const Graph& graph, const RunOptions& run) {
    stages = cut_into_stages(graph, static_cast<int>(run.stages));
    pipeline = split_evenly(run.stages, static_cast<int>(run.stages));
    replicas = split_evenly(run.replicas, static_cast<int>(run.replicas));
    over_replicas = Butterfly(replicas);
    microbatch = run.microbatch;
    recompute = run.recompute;
}

Split Placement::in_replica(std::size_t layer, Split split) const {
    const Index total = split.total();
    split.starts.insert(split.starts.begin(), rank_of({.stage = stage_of(layer)}), 0);
    split.starts.resize(rank_of({.replica = 1}) + 1, total);
    return split;
}

Placement place(const Graph& graph, int ranks, const RunOptions& run) {
    Placement placement;
    const GridChoice choice = choose_grids(graph, ranks, run.dense_split);
    for (const GraphNode& layer : graph.layers) {
        const LayerPlacement* source = nullptr;
        for (const LayerInput& input : layer.inputs) {
            if (source == nullptr && input.source) source = &placement.layers[*input.source];
        }
        LayerPlacement placed =
            layer.type->place(layer, {ranks, source, run, choice.grids[layer.position]});
        for (std::size_t i = 0; i < layer.inputs.size(); ++i) {
            if (const auto from = layer.inputs[i].source)
                placed.inputs[i].connect(placement.layers[*from].writes);
        }
        placement.layers.push_back(std::move(placed));
    }
    for (const GraphOutput& each : graph.outputs)
        place_loss(graph.layers[each.position], ranks, placement);
    placement.arrange(graph, run);
    return placement;
}

}  // namespace ganglion
