#include "partition/placement.hpp"

#include "partition/tree.hpp"
#include "partition/windows.hpp"

namespace ganglion {
namespace {

LayerPlacement place_broadcast(const ResolvedLayer& layer, int ranks) {
    LayerPlacement placed;
    placed.owners = split_leaves(layer.output.size(), layer.grain, ranks);
    placed.writes = split_layout(layer.output, placed.owners);
    placed.reads = {layer.input, Order::samples_last, std::vector<Boxes>(ranks)};
    Terms& gradient = placed.input_gradient;
    gradient.join = Terms::Join::tree;
    gradient.leaves = divide_up(layer.output.size(), layer.grain);
    for (int rank = 0; rank < ranks; ++rank) {
        const Range leaves = leaves_of(placed.owners.of(rank), layer.grain);
        if (!leaves.empty()) placed.reads.boxes[rank] = {whole(layer.input)};
        for (const Range node : subtrees(leaves, gradient.leaves)) {
            gradient.terms.push_back({rank, {whole(layer.input)}, node});
        }
    }
    return placed;
}

LayerPlacement place_ghost(const ResolvedLayer& layer, int ranks) {
    const Windows windows = Windows::of(layer);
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

/// A layer that works on each value where it already is. `before` is null for the first layer.
LayerPlacement place_in_place(const ResolvedLayer& layer, const LayerPlacement* before, int ranks) {
    LayerPlacement placed;
    placed.owners =
        before != nullptr ? before->owners : split_leaves(layer.input.size(), layer.grain, ranks);
    placed.reads = before != nullptr ? before->writes : split_layout(layer.input, placed.owners);
    placed.writes = placed.reads;
    placed.input_gradient = terms_of(placed.reads);
    return placed;
}

/// Ranks own whole leaves of neurons, or whole channels of an image.
LayerPlacement place_layer_norm(const ResolvedLayer& layer, int ranks) {
    LayerPlacement placed;
    placed.owners = split_leaves(layer.output.channels, layer.grain, ranks);
    placed.reads = placed.writes = channel_layout(layer.output, Order::samples_last, placed.owners);
    placed.input_gradient = terms_of(placed.reads);
    return placed;
}

LayerPlacement place_layer(const ResolvedLayer& layer, const LayerPlacement* before, int ranks) {
    if (layer.is<Dense>())
        return layer.ghost() ? place_ghost(layer, ranks) : place_broadcast(layer, ranks);
    if (layer.is<LayerNorm>()) return place_layer_norm(layer, ranks);
    return place_in_place(layer, before, ranks);
}

}  // namespace

Placement place(const ResolvedModel& model, int ranks) {
    Placement placement;
    for (const ResolvedLayer& layer : model.layers) {
        const LayerPlacement* before =
            placement.layers.empty() ? nullptr : &placement.layers.back();
        placement.layers.push_back(place_layer(layer, before, ranks));
    }
    placement.loss = split_leaves(model.output().size(), model.layers.back().grain, ranks);
    return placement;
}

}  // namespace ganglion
