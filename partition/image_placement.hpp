#pragma once

// Shared code for placing image layers. A band is a run of whole rows of pixels.

#include "partition/placement.hpp"
#include "partition/sliding.hpp"

namespace ganglion {

/// How a layer's input gradient is split into bands. If the layer that it reads is split by rows,
/// these are that layer's bands.
Split input_bands(const GraphNode& layer, const PlacementRequest& request);

/// A distribution of `shape` in which each box of `from` is replaced by change(box, rank).
template <class Change>
Layout map_boxes(const Layout& from, Shape shape, Change change) {
    Layout layout{shape, Order::channels_last, std::vector<Boxes>(from.ranks())};
    for (int rank = 0; rank < from.ranks(); ++rank) {
        for (const Box& box : from.boxes[rank]) layout.boxes[rank].push_back(change(box, rank));
    }
    return layout;
}

/// How the rows of a layer's output depend on those of its input. By default, output row i depends
/// only on input row i.
struct RowReach {
    using Rows = std::function<Range(Range)>;

    /// The input rows that some output rows need. They may reach past the edges of the image.
    Rows inputs = std::identity();
    /// The output rows that need some input rows.
    Rows outputs = std::identity();
    /// Where a band of the output starts, if the input's starts at this row.
    std::function<Index(Index)> band_start = std::identity();

    static RowReach of(Sliding rows) {
        return {[=](Range out) { return rows.inputs(out); },
                [=](Range in) { return rows.outputs(in); },
                [=](Index row) { return divide_up(row, rows.stride); }};
    }
};

/// Places a layer that mixes channels only within groups of `group_size`, such as pooling. It is
/// split like its source, by bands or by channels.
LayerPlacement place_by_channel(const GraphNode& layer, const PlacementRequest& request,
                                const RowReach& reach = {}, Index group_size = 1);

/// Places an element-wise layer. It keeps its input's distribution, so each value is processed on
/// the rank that already holds it.
LayerPlacement place_by_value(const GraphNode& layer, const PlacementRequest& request);

}  // namespace ganglion
