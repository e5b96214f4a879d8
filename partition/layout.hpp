#pragma once

// Describes which rank holds which part of a layer's values.

#include <span>
#include <vector>

#include <ganglion/shape.hpp>

#include "partition/split.hpp"

namespace ganglion {

/// Part of one sample's values, in global indices. A vector has channels only.
struct Box {
    Range channels;
    Range rows{0, 1};
    Range columns{0, 1};

    Index size() const { return channels.size() * rows.size() * columns.size(); }
    bool empty() const { return size() == 0; }
    bool contains(const Box& other) const {
        return channels.contains(other.channels) && rows.contains(other.rows) &&
               columns.contains(other.columns);
    }
    bool operator==(const Box&) const = default;
};

using Boxes = std::vector<Box>;

Box whole(Shape shape);
Box intersect(const Box& a, const Box& b);
Index size_of(const Boxes& boxes);

/// The boxes that cover ranges of features. Features are numbered in channel, row, column order.
Boxes boxes_of(std::span<const Range> features, Shape shape);
inline Boxes boxes_of(Range features, Shape shape) { return boxes_of({&features, 1}, shape); }

/// The reverse of boxes_of(), for boxes that cover one range.
Range features_of(const Boxes& boxes, Shape shape);

/// How a rank keeps a box of a batch in memory, slowest index first.
enum class Order {
    samples_last,   ///< [channel][row][column][sample], which is [feature][sample]
    channels_last,  ///< [row][sample][column][channel]
    channels_first  ///< [sample][channel][row][column], as in files
};

/// The distribution of a tensor: the boxes that each rank holds. The boxes that a layer writes
/// cover its output exactly once. Those that it reads may overlap between ranks.
struct Layout {
    Shape shape;
    Order order = Order::samples_last;
    std::vector<Boxes> boxes;

    int ranks() const { return static_cast<int>(boxes.size()); }

    /// The lowest rank that holds a feature.
    int owner(Index feature) const;
    bool operator==(const Layout&) const = default;
};

/// A distribution in which each rank holds its range of features.
Layout split_layout(Shape shape, const Split& features);
/// A distribution in which each rank holds its band of rows, with every channel.
Layout band_layout(Shape shape, const Split& bands, Order order = Order::channels_last);
/// A distribution in which each rank holds whole channels.
Layout channel_layout(Shape shape, Order order, const Split& channels);

}  // namespace ganglion
