#pragma once

// Pooling, one value at a time, for the reference back end and the GPU.

#include "backend/activation.hpp"
#include "backend/image_tasks.hpp"

namespace ganglion {

constexpr Region region_of(Pixel pixel) {
    return {
        {pixel.row, pixel.row + 1}, {pixel.line, pixel.line + 1}, {pixel.column, pixel.column + 1}};
}

/// The position of an input in an output's window.
constexpr float window_position(const SlidingWindow& window, Pixel in, Pixel out) {
    const Pixel start = window_start(window, out);
    return static_cast<float>(
        window.position(in.row - start.row, in.line - start.line, in.column - start.column));
}

/// The first of equal values wins, and so does the first NaN.
GANGLION_EVERYWHERE inline void pool_value(const PoolForward& task, Pixel out, Index channel) {
    const Region inputs =
        intersect(task.window.inputs(region_of(out)), Region::of(task.input_shape));
    float sum = 0;
    float best = 0;
    float winner = -1;
    Pixel in = out;
    for (in.row = inputs.rows.begin; in.row < inputs.rows.end; ++in.row) {
        for (in.line = inputs.lines.begin; in.line < inputs.lines.end; ++in.line) {
            for (in.column = inputs.columns.begin; in.column < inputs.columns.end; ++in.column) {
                const float value = task.input.values()[task.input.offset(in) + channel];
                sum += value;
                if (winner >= 0 && (value <= best || best != best)) continue;
                best = value;
                winner = window_position(task.window, in, out);
            }
        }
    }
    const Index place = task.output.offset(out) + channel;
    const bool largest = task.winners != nullptr;
    task.output.values().set(place, largest ? best : sum / static_cast<float>(task.window.area()));
    if (largest) task.winners[place] = winner;
}

/// `readers` are the outputs whose windows overlap this input, even those past the edge.
GANGLION_EVERYWHERE inline void unpool_value(const PoolBackward& task, Pixel in, Index channel,
                                             const Region& readers) {
    const Region outputs = intersect(readers, task.delta.region());
    float sum = 0;
    Pixel out = in;
    for (out.row = outputs.rows.begin; out.row < outputs.rows.end; ++out.row) {
        for (out.line = outputs.lines.begin; out.line < outputs.lines.end; ++out.line) {
            for (out.column = outputs.columns.begin; out.column < outputs.columns.end;
                 ++out.column) {
                const Index at = task.delta.offset(out) + channel;
                if (task.winners == nullptr) {
                    sum += task.delta.values()[at] / static_cast<float>(task.window.area());
                } else if (task.winners[at] == window_position(task.window, in, out)) {
                    sum += task.delta.values()[at];
                }
            }
        }
    }
    const Index place = task.input_gradient.offset(in) + channel;
    if (task.fused_derivative != Activation::identity)
        sum = activated_gradient(task.fused_derivative, task.saved[place], sum);
    task.input_gradient.values().set(place, sum);
}

}  // namespace ganglion
