#include "partition/placement.hpp"

#include "partition/ghost_windows.hpp"
#include "partition/image_placement.hpp"

namespace ganglion {
namespace {

LayerPlacement place_broadcast(const GraphNode& layer, int ranks) {
    LayerPlacement placed;
    placed.owners = split_leaves(layer.output.size(), layer.grain, ranks);
    placed.writes = split_layout(layer.output, placed.owners);
    placed.reads = {layer.input, Order::samples_last, std::vector<Boxes>(ranks)};
    placed.input_gradient =
        subtree_terms(placed.owners, layer.grain, layer.input, Order::samples_last);
    for (const Term& term : placed.input_gradient.terms) placed.reads.boxes[term.rank] = term.boxes;
    return placed;
}

LayerPlacement place_ghost(const GraphNode& layer, int ranks) {
    const GhostWindows windows = GhostWindows::of(layer);
    LayerPlacement placed;
    placed.blocks = split_evenly(layer.blocks, ranks);
    for (const Index block : placed.blocks.starts) {
        placed.owners.starts.push_back(windows.neurons_of(block).begin);
    }
    placed.writes = split_layout(layer.output, placed.owners);
    placed.reads = {layer.input, Order::samples_last, {}};
    placed.input_gradient.join = Terms::Join::chain;
    for (int rank = 0; rank < ranks; ++rank) {
        const Range blocks = placed.blocks.of(rank);
        placed.reads.boxes.push_back(boxes_of(windows.window(blocks), layer.input));
        for (Index block = blocks.begin; block < blocks.end; ++block) {
            placed.input_gradient.terms.push_back(
                {rank, boxes_of(windows.window(block), layer.input), {block, block + 1}});
        }
    }
    return placed;
}

/// A layer that works on each value where it already is.
LayerPlacement place_in_place(const LayerPlacement& before) {
    LayerPlacement placed;
    placed.owners = before.owners;
    placed.bands = before.bands;
    placed.reads = before.writes;
    placed.writes = placed.reads;
    placed.input_gradient = terms_of(placed.reads);
    return placed;
}

/// Ranks own whole leaves of neurons, or whole channels of an image.
LayerPlacement place_layer_norm(const GraphNode& layer, int ranks) {
    LayerPlacement placed;
    placed.owners = split_leaves(layer.output.channels, layer.grain, ranks);
    placed.reads = placed.writes = channel_layout(layer.output, Order::samples_last, placed.owners);
    placed.input_gradient = terms_of(placed.reads);
    return placed;
}

LayerPlacement place_layer(const GraphNode& layer, const LayerPlacement* before, int ranks,
                           ConvSplit split) {
    if (layer.is<Dense>())
        return layer.ghost() ? place_ghost(layer, ranks) : place_broadcast(layer, ranks);
    if (layer.is<LayerNorm>()) return place_layer_norm(layer, ranks);
    if (layer.is<Conv>()) return place_conv(layer, before, ranks, split);
    if (layer.is<Dropout>() && before != nullptr) return place_in_place(*before);
    return place_by_channel(layer, before, ranks, split);
}

}  // namespace

Placement place(const Graph& model, int ranks, ConvSplit split) {
    Placement placement;
    for (const GraphNode& layer : model.layers) {
        const LayerPlacement* before =
            placement.layers.empty() ? nullptr : &placement.layers.back();
        placement.layers.push_back(place_layer(layer, before, ranks, split));
    }
    placement.loss = split_leaves(model.output().size(), model.layers.back().grain, ranks);
    return placement;
}

}  // namespace ganglion
