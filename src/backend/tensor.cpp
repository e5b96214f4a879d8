#include "backend/tensor.hpp"

#include <ganglion/error.hpp>

#include "backend/task.hpp"

namespace ganglion {
namespace {

/// The axes of a Position, fastest first.
std::array<std::size_t, 4> fastest_first(Order order) {
    if (order == Order::samples_last) return {0, 3, 2, 1};
    if (order == Order::channels_last) return {1, 3, 0, 2};
    return {3, 2, 1, 0};
}

}  // namespace

Section Section::packed(const Box& box, Index samples, Order order) {
    Section section{0, {samples, box.channels.size(), box.rows.size(), box.columns.size()}};
    Index step = 1;
    for (const std::size_t axis : fastest_first(order)) {
        section.stride[axis] = step;
        step *= section.size[axis];
    }
    return section;
}

Section Section::within(const Boxes& boxes, Index samples, Order order, const Box& part) {
    Index start = 0;
    for (const Box& box : boxes) {
        if (box.contains(part)) {
            const Position steps = packed(box, samples, order).stride;
            return {start + (part.channels.begin - box.channels.begin) * steps[1] +
                        (part.rows.begin - box.rows.begin) * steps[2] +
                        (part.columns.begin - box.columns.begin) * steps[3],
                    packed(part, samples, order).size, steps};
        }
        start += box.size() * samples;
    }
    throw RunError("internal error: a tensor was asked for a part that it does not hold");
}

bool Section::is_packed(Order order) const {
    Index step = 1;
    for (const std::size_t axis : fastest_first(order)) {
        if (size[axis] > 1 && stride[axis] != step) return false;
        step *= size[axis];
    }
    return true;
}

std::vector<float> Tensor::download(const Box& box) const {
    std::vector<float> values(box.size() * samples);
    backend->download_through(values, [&](float* array) {
        backend->run(
            CopyValues{part(box), Section::packed(box, samples, Order::channels_first).of(array)});
    });
    return values;
}

}  // namespace ganglion
