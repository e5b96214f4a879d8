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

/// Calls body(offset, weight) for each pixel of `from` that a pixel of `to` is made of. Each of its
/// channels is one chain, in this order.
template <class Body>
GANGLION_EVERYWHERE inline void for_each_source(const Resample& task, Pixel pixel, Body body) {
    const Image& from = task.from;
    const Region all = task.to.region();
    for_each_tap(task.rows, pixel.row - all.rows.begin, [&](Index y, float y_weight) {
        for_each_tap(task.lines, pixel.line - all.lines.begin, [&](Index z, float z_weight) {
            const Index line = y * from.row_stride() + pixel.sample * from.sample_stride() +
                               z * from.line_stride();
            for_each_tap(task.columns, pixel.column - all.columns.begin,
                         [&](Index x, float x_weight) {
                             body(line + x * from.channels(), y_weight * z_weight * x_weight);
                         });
        });
    });
}

/// Computes all channels of a pixel together, on a CPU.
inline void resample_pixel(const Resample& task, Pixel pixel) {
    const Index channels = task.to.channels();
    float* __restrict out = task.to.at(pixel);
    for (Index c = 0; c < channels; ++c) out[c] = 0;
    for_each_source(task, pixel, [&](Index offset, float weight) {
        const float* in = task.from.data + offset;
        for (Index c = 0; c < channels; ++c) out[c] = std::fma(weight, in[c], out[c]);
    });
}

/// `start` is the first pixel of the line.
inline void resample_line(const Resample& task, Pixel start) {
    for (Pixel pixel = start; pixel.column < task.to.box.columns.end; ++pixel.column)
        resample_pixel(task, pixel);
}

}  // namespace ganglion
