#pragma once

// The arithmetic of a Resample, shared by every back end.

#include <bit>
#include <cmath>

#include "backend/everywhere.hpp"
#include "backend/image_tasks.hpp"

namespace ganglion {

/// Calls body(index, weight) for each tap of an output.
template <class Body>
GANGLION_EVERYWHERE inline void for_each_tap(AxisTaps taps, Index output, Body body) {
    const float* tap = taps.table + 2 * output * taps.width;
    for (Index i = 0; i < taps.width && tap[1] != 0; ++i, tap += 2)
        body(Index{std::bit_cast<std::int32_t>(tap[0])}, tap[1]);
}

/// Computes some channels of a pixel, as one chain by row, line and column.
GANGLION_EVERYWHERE inline void resample_pixel(const Resample& task, Pixel pixel, Range channels) {
    const Image& from = task.from;
    float* __restrict out = task.to.at(pixel);
    for (Index c = channels.begin; c < channels.end; ++c) out[c] = 0;
    const Region all = task.to.region();
    for_each_tap(task.rows, pixel.row - all.rows.begin, [&](Index y, float y_weight) {
        for_each_tap(task.lines, pixel.line - all.lines.begin, [&](Index z, float z_weight) {
            const float* line = from.data + y * from.row_stride() +
                                pixel.sample * from.sample_stride() + z * from.line_stride();
            for_each_tap(task.columns, pixel.column - all.columns.begin,
                         [&](Index x, float x_weight) {
                             const float weight = y_weight * z_weight * x_weight;
                             const float* in = line + x * from.channels();
                             for (Index c = channels.begin; c < channels.end; ++c)
                                 out[c] = std::fma(weight, in[c], out[c]);
                         });
        });
    });
}

/// `start` is the first pixel of the line.
inline void resample_line(const Resample& task, Pixel start) {
    for (Pixel pixel = start; pixel.column < task.to.box.columns.end; ++pixel.column)
        resample_pixel(task, pixel, {0, task.to.channels()});
}

}  // namespace ganglion
