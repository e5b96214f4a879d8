#pragma once

#include "partition/placement.hpp"

namespace ganglion {

// `before` is the placement of the layer before, and null for the first.

LayerPlacement place_conv(const GraphNode& layer, const LayerPlacement* before, int ranks,
                          ConvSplit split);

/// For a layer in which each channel stays apart: pooling, and batch norm as a window of one pixel.
/// It follows the split of the layer before.
LayerPlacement place_by_channel(const GraphNode& layer, const LayerPlacement* before, int ranks,
                                ConvSplit split);

}  // namespace ganglion
