#include "partition/image_placement.hpp"

namespace ganglion {

Layout band_layout(Shape shape, const Split& bands) {
    Layout layout{shape, Order::channels_last, std::vector<Boxes>(bands.ranks())};
    for (int rank = 0; rank < bands.ranks(); ++rank) {
        if (!bands.of(rank).empty())
            layout.boxes[rank] = {{{0, shape.channels}, bands.of(rank), {0, shape.columns}}};
    }
    return layout;
}

Split input_bands(const GraphNode& layer, const PlacementRequest& request) {
    return request.source != nullptr && request.source->banded()
               ? request.source->bands
               : split_leaves(layer.input.rows, 1, request.ranks);
}

LayerPlacement place_by_channel(const GraphNode& layer, const PlacementRequest& request,
                                const SlidingWindow& window) {
    const Sliding down = Sliding::down(window);
    const LayerPlacement* source = request.source;
    LayerPlacement placed;
    placed.owners =
        source != nullptr ? source->owners : split_evenly(layer.input.channels, request.ranks);
    Layout gradient = channel_layout(layer.input, Order::channels_last, placed.owners);
    placed.writes = channel_layout(layer.output, Order::channels_last, placed.owners);
    if (source != nullptr ? source->banded()
                          : layer.input.image && request.run.conv_split != ConvSplit::filters) {
        const Split bands = input_bands(layer, request);
        for (const Index start : bands.starts)
            placed.bands.starts.push_back(
                std::min(divide_up(start, down.stride), layer.output.rows));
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
    placed.input_gradient = terms_of(gradient);
    placed.reads = map_boxes(placed.writes, layer.input, [&](const Box& box, int rank) {
        return needing(gradient, rank, box.channels, down.inputs(box.rows));
    });
    const Layout ghosts = map_boxes(gradient, layer.output, [&](const Box& box, int rank) {
        return needing(placed.writes, rank, box.channels, down.outputs(box.rows));
    });
    placed.gradient_ghosts = ExchangeRoute::copy(placed.writes, ghosts);
    return placed;
}

}  // namespace ganglion
