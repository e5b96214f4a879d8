#include "partition/image_placement.hpp"

namespace ganglion {

Split input_bands(const GraphNode& layer, const PlacementRequest& request) {
    return request.source != nullptr && request.source->banded()
               ? request.source->bands
               : split_leaves(layer.input.rows, 1, request.ranks);
}

LayerPlacement place_by_channel(const GraphNode& layer, const PlacementRequest& request,
                                const RowReach& reach, Index group_size) {
    const LayerPlacement* source = request.source;
    LayerPlacement placed;
    const auto starts_group = [=](Index channel) { return channel % group_size == 0; };
    const bool keeps_owners =
        source != nullptr &&
        std::all_of(source->owners.starts.begin(), source->owners.starts.end(), starts_group);
    placed.owners = keeps_owners ? source->owners
                                 : split_evenly(layer.input.channels, request.ranks, group_size);
    Layout gradient = channel_layout(layer.input, Order::channels_last, placed.owners);
    placed.writes = channel_layout(layer.output, Order::channels_last, placed.owners);
    if (source != nullptr ? source->banded()
                          : layer.input.image && request.run.conv_split != ConvSplit::filters) {
        const Split bands = input_bands(layer, request);
        for (const Index start : bands.starts)
            placed.bands.starts.push_back(std::min(reach.band_start(start), layer.output.rows));
        placed.bands.starts.back() = layer.output.rows;
        gradient = band_layout(layer.input, bands);
        placed.writes = band_layout(layer.output, placed.bands);
    }
    // A rank that already holds all that it needs reads its box as it is, so that nothing is
    // copied.
    const auto needing = [](const Layout& held, int rank, Range channels, Range rows) {
        const Box need{channels, intersect(rows, {0, held.shape.rows}), {0, held.shape.columns}};
        const Boxes& own = held.boxes[rank];
        return !own.empty() && own[0].contains(need) ? own[0] : need;
    };
    placed.input().terms = terms_of(gradient);
    placed.input().reads = map_boxes(placed.writes, layer.input, [&](const Box& box, int rank) {
        return needing(gradient, rank, box.channels, reach.inputs(box.rows));
    });
    const Layout ghosts = map_boxes(gradient, layer.output, [&](const Box& box, int rank) {
        return needing(placed.writes, rank, box.channels, reach.outputs(box.rows));
    });
    placed.gradient_ghosts = ExchangeRoute::copy(placed.writes, ghosts);
    return placed;
}

LayerPlacement place_by_value(const GraphNode& layer, const PlacementRequest& request) {
    const LayerPlacement model =
        request.source != nullptr ? LayerPlacement() : place_by_channel(layer, request);
    const LayerPlacement& source = request.source != nullptr ? *request.source : model;
    LayerPlacement placed;
    placed.owners = source.owners;
    placed.bands = source.bands;
    placed.writes = source.writes;
    placed.inputs.assign(layer.inputs.size(), {placed.writes, terms_of(placed.writes), {}});
    return placed;
}

}  // namespace ganglion
