#pragma once

// The settings of a sliding window, from a layer's keys to a SlidingWindow.

#include <array>

#include "job/graph.hpp"
#include "partition/sliding.hpp"

namespace ganglion {

/// A number for the rows, the lines and the columns of an image.
using PerAxis = std::array<Index, 3>;

constexpr PerAxis sizes_of(Shape shape) { return {shape.rows, shape.lines, shape.line_length()}; }

/// The numbers for the axes that a shape has, in order.
std::vector<Index> listed(PerAxis numbers, Shape shape);

/// A shape with the same axes and channels as another. Throws for `key` if it is too large.
Shape resized(Shape shape, PerAxis sizes, const std::string& key);

/// Checks a key against the axes of a layer's input, and writes it out with a number for each. An
/// axis that the input lacks gets `least`, which is also the least that is allowed.
PerAxis resolve_extent(const GraphNode& layer, const char* key, Extent& extent, Index least);

/// Resolves the four keys. `padding` may be same_padding only if `may_keep_size`.
SlidingWindow resolve_window(const GraphNode& layer, Extent& kernel, Extent& stride,
                             Extent& padding, Extent& dilation, bool may_keep_size);

/// The shape of the windows that fit into a layer's input, if it is padded equally at both ends.
Shape slide_over_input(const GraphNode& layer, const SlidingWindow& window);

}  // namespace ganglion
