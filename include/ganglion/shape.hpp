#pragma once

/// \file
/// Indices, ranges and shapes.

#include <algorithm>
#include <cstdint>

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

/// The shape of one sample's values: a vector, or an image of channels, rows and columns.
struct Shape {
    Index channels = 0;  ///< for a vector, its width
    Index rows = 1;
    Index columns = 1;
    bool image = false;

    constexpr Shape() = default;
    constexpr Shape(Index width) : channels(width) {}
    constexpr Shape(Index channel_count, Index row_count, Index column_count)
        : channels(channel_count), rows(row_count), columns(column_count), image(true) {}

    constexpr Index size() const { return channels * rows * columns; }
    bool operator==(const Shape&) const = default;
};

/// The rows and columns of a kernel, a stride or a padding. A single number sets both.
struct Extent {
    Index rows = 0;
    Index columns = 0;

    constexpr Extent(Index both = 0) : rows(both), columns(both) {}
    constexpr Extent(Index row_count, Index column_count)
        : rows(row_count), columns(column_count) {}

    constexpr Index size() const { return rows * columns; }
    bool operator==(const Extent&) const = default;
};

}  // namespace ganglion
