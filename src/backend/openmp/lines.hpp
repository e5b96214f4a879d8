#pragma once

#include "backend/openmp/blocking.hpp"
#include "backend/openmp/team.hpp"

namespace ganglion {

/// Calls body(row, sample, scratch) for each line of an image. `work` sets the number of threads.
template <class Body>
void for_each_line(Team& team, const Image& image, Index work, Body body) {
    const Index lines = image.box.rows.size() * image.samples;
    if (lines == 0) return;
    const Parts parts(lines, divide_up(lines, 16 * team.threads_for(work)));
    team.run(parts.size(), work, [&](Index part, Scratch& scratch) {
        for (Index line = parts[part].begin; line < parts[part].end; ++line)
            body(image.box.rows.begin + line / image.samples, line % image.samples, scratch);
    });
}

/// Adds `count` consecutive arrays of `width` floats in tree order, leaving the sum in the first.
inline void join_arrays(const Kernels& kernels, float* arrays, Index count, Index width) {
    join_by_levels(count, [&](Index gap, Index pairs) {
        for (Index pair = 0; pair < pairs; ++pair) {
            float* const left = arrays + 2 * gap * pair * width;
            kernels.add(left, left + gap * width, left, width);
        }
    });
}

}  // namespace ganglion
