#pragma once

// Shared code for placing image layers. A band is a run of whole rows of pixels.

#include "partition/placement.hpp"
#include "partition/sliding.hpp"

namespace ganglion {

/// Each rank holds its band, with every channel.
Layout band_layout(Shape shape, const Split& bands);

/// The bands of a layer's input gradient: its source's if that is banded, or else a new split.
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

/// Places a layer that does not mix channels, such as pooling. It is split like its source, by
/// bands or by channels. The default window is one pixel.
LayerPlacement place_by_channel(const GraphNode& layer, const PlacementRequest& request,
                                const SlidingWindow& window = {});

}  // namespace ganglion
