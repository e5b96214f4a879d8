#pragma once

// Dropout in the order of memory, with the random numbers of a whole run drawn at once. The
// compiler vectorises these loops.

#include <algorithm>

#include "backend/dropout.hpp"

namespace ganglion {

/// Its views must have the same strides and no gaps. `values` are offsets in them.
inline void drop_values(const ApplyDropout& task, Range values) {
    constexpr Index longest_run = 256;
    const DropoutRule rule(task.mask);
    const Strided& view = task.to;
    std::size_t along = 3;
    while (along > 0 && (view.size[along] == 1 || view.stride[along] != 1)) --along;
    std::array<std::uint32_t, 4 * longest_run> words;
    for (Index first = values.begin, count = 0; first < values.end; first += count) {
        Position p{};
        for (std::size_t axis = 0; axis < p.size(); ++axis)
            p[axis] = view.size[axis] == 1 ? 0 : first / view.stride[axis] % view.size[axis];
        count = std::min({longest_run, view.size[along] - p[along], values.end - first});
        const auto moved = [&](Index steps) {
            Position other = p;
            other[along] += steps;
            return other;
        };
        // Along a run, either the slot changes or the element, or else neither does.
        const Index element = rule.element(p);
        const Index element_step = rule.element(moved(1)) - element;
        const Index quad = rule.slot(p) / 4;
        const Index quad_step = element_step == 0 ? 1 : 0;
        const Index draws = element_step == 0 ? rule.slot(moved(count - 1)) / 4 - quad + 1 : count;
        for (Index i = 0; i < draws; ++i) {
            const auto drawn = rule.draw(element + i * element_step, quad + i * quad_step);
            for (Index lane = 0; lane < 4; ++lane) words[4 * i + lane] = drawn[lane];
        }
        const auto apply = [&, from = task.from.data + first,
                            to = view.data + first](auto word_of) {
#pragma omp simd
            for (Index i = 0; i < count; ++i) to[i] = rule.apply(from[i], words[word_of(i)]);
        };
        const Index lane = rule.lane(p);
        if (along > 0) {
            apply([&, step = element_step == 0 ? 0 : 4](Index i) { return lane + i * step; });
        } else if (task.mask.shared_slots == 1) {
            apply([&](Index i) { return lane + i; });
        } else {
            apply([&](Index i) { return rule.slot({p[0] + i}) - 4 * quad; });
        }
    }
}

}  // namespace ganglion
