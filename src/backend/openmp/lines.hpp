#pragma once

#include "backend/openmp/blocking.hpp"
#include "backend/openmp/team.hpp"

namespace ganglion {

/// Calls body(first pixel) for each line of an image. `work` sets the number of threads.
template <class Body>
void for_each_line(Team& team, const Image& image, Index work, Body body) {
    const Index in_a_row = image.samples * image.lines.size();
    team.split_finely(
        image.box.rows.size() * in_a_row, work, [&](Range lines, Scratch& /*scratch*/) {
            for (Index line = lines.begin; line < lines.end; ++line) {
                Pixel start = image.first_pixel(image.box.rows.begin + line / in_a_row,
                                                line % in_a_row / image.lines.size());
                start.line += line % image.lines.size();
                body(start);
            }
        });
}

/// Adds `count` arrays of `width` floats, which are `distance` apart, in tree order. It leaves the
/// sum in the first.
inline void join_arrays(const Kernels& kernels, float* arrays, Index count, Index width,
                        Index distance) {
    join_by_levels(count, [&](Index gap, Index pairs) {
        for (Index pair = 0; pair < pairs; ++pair) {
            float* const left = arrays + 2 * gap * pair * distance;
            kernels.add(left, left + gap * distance, left, width);
        }
    });
}

}  // namespace ganglion
