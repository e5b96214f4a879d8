#include "partition/layout.hpp"

namespace ganglion {
namespace {

/// The largest box that starts at the first of these features and holds only them.
Box first_box(Range features, Shape shape) {
    const Index plane = shape.rows * shape.columns;
    const Index channel = features.begin / plane;
    const Index row = features.begin % plane / shape.columns;
    const Index column = features.begin % shape.columns;
    Box box = whole(shape);
    if (row == 0 && column == 0 && features.size() >= plane) {
        box.channels = {channel, channel + features.size() / plane};
        return box;
    }
    box.channels = {channel, channel + 1};
    if (column == 0 && features.size() >= shape.columns) {
        box.rows = {row, std::min(shape.rows, row + features.size() / shape.columns)};
        return box;
    }
    box.rows = {row, row + 1};
    box.columns = {column, std::min(shape.columns, column + features.size())};
    return box;
}

}  // namespace

Box whole(Shape shape) { return {{0, shape.channels}, {0, shape.rows}, {0, shape.columns}}; }

Box intersect(const Box& a, const Box& b) {
    return {intersect(a.channels, b.channels), intersect(a.rows, b.rows),
            intersect(a.columns, b.columns)};
}

Index size_of(const Boxes& boxes) {
    Index size = 0;
    for (const Box& box : boxes) size += box.size();
    return size;
}

Boxes boxes_of(std::span<const Range> features, Shape shape) {
    Boxes boxes;
    for (Range run : features) {
        for (; !run.empty(); run.begin += boxes.back().size())
            boxes.push_back(first_box(run, shape));
    }
    return boxes;
}

Range features_of(const Boxes& boxes, Shape shape) {
    const Box& first = boxes.front();
    const Index row = first.channels.begin * shape.rows + first.rows.begin;
    return Range{0, size_of(boxes)}.shifted(row * shape.columns + first.columns.begin);
}

int Layout::owner(Index feature) const {
    const Box point = first_box({feature, feature + 1}, shape);
    for (int rank = 0; rank < ranks(); ++rank) {
        for (const Box& box : boxes[rank]) {
            if (box.contains(point)) return rank;
        }
    }
    return -1;
}

Layout channel_layout(Shape shape, Order order, const Split& channels) {
    Layout layout{shape, order, std::vector<Boxes>(channels.ranks())};
    for (int rank = 0; rank < channels.ranks(); ++rank) {
        if (!channels.of(rank).empty())
            layout.boxes[rank] = {{channels.of(rank), {0, shape.rows}, {0, shape.columns}}};
    }
    return layout;
}

Layout band_layout(Shape shape, const Split& bands, Order order) {
    Layout layout{shape, order, std::vector<Boxes>(bands.ranks())};
    for (int rank = 0; rank < bands.ranks(); ++rank) {
        if (!bands.of(rank).empty())
            layout.boxes[rank] = {{{0, shape.channels}, bands.of(rank), {0, shape.columns}}};
    }
    return layout;
}

Layout split_layout(Shape shape, const Split& features) {
    Layout layout{shape, Order::samples_last, {}};
    for (int rank = 0; rank < features.ranks(); ++rank) {
        layout.boxes.push_back(boxes_of(features.of(rank), shape));
    }
    return layout;
}

}  // namespace ganglion
