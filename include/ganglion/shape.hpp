#pragma once

/// \file
/// Indices, ranges and shapes.

#include <algorithm>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

namespace ganglion {

/// The type of all sizes and indices. It is signed.
using Index = std::int64_t;

/// The indices from `begin` to `end - 1`.
struct Range {
    Index begin = 0;
    Index end = 0;

    constexpr Index size() const { return end > begin ? end - begin : 0; }
    constexpr bool empty() const { return end <= begin; }
    constexpr bool contains(Index index) const { return begin <= index && index < end; }
    constexpr bool contains(Range other) const { return begin <= other.begin && other.end <= end; }
    constexpr Range shifted(Index by) const { return {begin + by, end + by}; }
    bool operator==(const Range&) const = default;
};

/// The indices that are in both ranges.
constexpr Range intersect(Range a, Range b) {
    const Range both{std::max(a.begin, b.begin), std::min(a.end, b.end)};
    return both.empty() ? Range{} : both;
}

/// The quotient, rounded up.
constexpr Index divide_up(Index count, Index by) { return (count + by - 1) / by; }
/// The least multiple of `to` that is at least `count`.
constexpr Index round_up(Index count, Index to) { return divide_up(count, to) * to; }

/// Cuts `count` items into `parts` nearly equal ranges, and returns the one numbered `part`.
constexpr Range even_part(Index count, Index parts, Index part) {
    return {part * count / parts, (part + 1) * count / parts};
}

/// The shape of one sample's values: a vector, or channels over one to three axes, which is a
/// signal, an image or a volume.
///
/// All three count as images. `rows` is their first axis, along which ranks split them, and
/// `columns` is the number of positions in one row. So a signal has one column, and a row of a
/// volume is a plane, which is made of `lines` equal lines.
struct Shape {
    Index channels = 0;  ///< for a vector, its width
    Index rows = 1;
    Index columns = 1;
    bool image = false;
    int axes = 2;  ///< the number of an image's axes, not counting the channels
    Index lines = 1;

    constexpr Shape() = default;
    constexpr Shape(Index width) : channels(width) {}
    /// A signal.
    constexpr Shape(Index channel_count, Index length)
        : channels(channel_count), rows(length), image(true), axes(1) {}
    /// An image.
    constexpr Shape(Index channel_count, Index row_count, Index column_count)
        : channels(channel_count), rows(row_count), columns(column_count), image(true) {}
    /// A volume.
    constexpr Shape(Index channel_count, Index depth, Index height, Index width)
        : channels(channel_count),
          rows(depth),
          columns(height * width),
          image(true),
          axes(3),
          lines(height) {}

    /// The shape with these one to four extents, channels first.
    static constexpr Shape of(std::span<const Index> extents) {
        switch (extents.size()) {
            case 1: return {extents[0]};
            case 2: return {extents[0], extents[1]};
            case 3: return {extents[0], extents[1], extents[2]};
            default: return {extents[0], extents[1], extents[2], extents[3]};
        }
    }

    /// The reverse of of().
    std::vector<Index> extents() const {
        if (!image) return {channels};
        if (axes == 1) return {channels, rows};
        if (axes == 2) return {channels, rows, columns};
        return {channels, rows, lines, line_length()};
    }

    constexpr Index size() const { return channels * rows * columns; }
    constexpr Index pixels() const { return rows * columns; }
    constexpr Index line_length() const { return lines != 0 ? columns / lines : 0; }
    constexpr Shape with_channels(Index count) const {
        Shape other = *this;
        other.channels = count;
        return other;
    }
    bool operator==(const Shape&) const = default;
};

/// The size of a kernel, a stride or a padding along each axis. A single number sets them all.
struct Extent {
    Index rows = 0;
    Index columns = 0;
    Index depth = 0;  ///< the first number, if three were given
    int axes = 0;     ///< how many numbers were given, or 0 if one stands for all axes

    constexpr Extent(Index all = 0) : rows(all), columns(all), depth(all) {}
    constexpr Extent(Index row_count, Index column_count)
        : rows(row_count), columns(column_count), axes(2) {}
    constexpr Extent(Index plane_count, Index row_count, Index column_count)
        : rows(row_count), columns(column_count), depth(plane_count), axes(3) {}

    /// The numbers as they were given, in order.
    std::vector<Index> list() const {
        if (axes == 3) return {depth, rows, columns};
        if (axes == 2 || rows != columns) return {rows, columns};
        return {rows};
    }

    constexpr Index size() const { return (axes == 3 ? depth : 1) * rows * columns; }
    constexpr bool operator==(const Extent& other) const {
        return rows == other.rows && columns == other.columns &&
               (depth == other.depth || (axes < 3 && other.axes < 3));
    }
};

/// The padding that gives a convolution's output the size of its input.
constexpr Extent same_padding = std::numeric_limits<Index>::min();

}  // namespace ganglion
