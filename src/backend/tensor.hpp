#pragma once

#include <span>
#include <vector>

#include "backend/backend.hpp"
#include "partition/layout.hpp"

namespace ganglion {

/// Where some values lie in an array. All of its numbers count values.
struct Section {
    Index offset = 0;
    Position size{};
    Position stride{};

    static Section run(Range values) {
        return {values.begin, {1, values.size(), 1, 1}, {0, 1, 0, 0}};
    }
    /// A box of a batch, with no gaps.
    static Section packed(const Box& box, Index samples, Order order);
    /// `part` of one of some boxes, which are packed one after another.
    static Section within(const Boxes& boxes, Index samples, Order order, const Box& part);

    Index count() const { return size[0] * size[1] * size[2] * size[3]; }
    /// Whether it has no gaps, and its axes are in this order.
    bool is_packed(Order order) const;
    Strided of(StoredOut array) const {
        return {array.from(offset).data, size, stride, array.precision};
    }
    bool operator==(const Section&) const = default;
};

/// One rank's boxes of a batch, one after another in a back end's memory. It does not own them.
struct Tensor {
    Backend* backend;
    StoredOut values;
    Boxes boxes;
    Order order;
    Index samples;

    Index size() const { return size_of(boxes) * samples; }
    /// `box` must lie within one of the boxes.
    Strided part(const Box& box) const {
        return Section::within(boxes, samples, order, box).of(values);
    }
    /// A copy of such a box, as [sample][channel][row][column].
    std::vector<float> download(const Box& box) const;
};

}  // namespace ganglion
