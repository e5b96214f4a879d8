#pragma once

// What the placements of layers on images have in common. A band is a run of whole rows of pixels.

#include "partition/placement.hpp"
#include "partition/sliding.hpp"

namespace ganglion {

/// Each rank holds its band, with every channel.
Layout band_layout(Shape shape, const Split& bands);

/// The bands in which a layer leaves its input's gradient: those of its source, if that has any.
Split input_bands(const GraphNode& layer, const PlacementRequest& request);

/// A layout of `shape` in which each rank has change(box, rank) for each of its boxes in `from`.
template <class Change>
Layout map_boxes(const Layout& from, Shape shape, Change change) {
    Layout layout{shape, Order::channels_last, std::vector<Boxes>(from.ranks())};
    for (int rank = 0; rank < from.ranks(); ++rank) {
        for (const Box& box : from.boxes[rank]) layout.boxes[rank].push_back(change(box, rank));
    }
    return layout;
}

/// For a layer that does not mix channels, such as pooling. It is split as its source is: by bands,
/// or by channels. The default window is of one pixel.
LayerPlacement place_by_channel(const GraphNode& layer, const PlacementRequest& request,
                                const SlidingWindow& window = {});

}  // namespace ganglion
