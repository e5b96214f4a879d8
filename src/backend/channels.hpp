#pragma once

// Batch norm's arithmetic on a run of pixels, shared by both CPU back ends.

#include <cmath>

#include "backend/image_tasks.hpp"

namespace ganglion {

/// Adds these pixels to the running `sums`. `pixels` count from the start of the task's box.
inline void add_channel_sums(const ChannelSums& task, Range pixels, float* __restrict sums) {
    const Index channels = task.x.channels();
    const float* centre = task.centre;
    for (Index at = pixels.begin * channels; at < pixels.end * channels; at += channels) {
        const float* x = task.x.data + at;
        const float* factors = task.factors != nullptr ? task.factors + at : nullptr;
        for (Index c = 0; c < channels; ++c) {
            const float gap = x[c] - centre[c];
            const float factor = factors != nullptr ? factors[c] : gap;
            sums[c] += factor;
            sums[channels + c] = std::fma(factor, gap, sums[channels + c]);
        }
    }
}

inline void map_channels(const ChannelMap& task, Range pixels) {
    const Index channels = task.x.channels();
    for (Index at = pixels.begin * channels; at < pixels.end * channels; at += channels) {
        float* __restrict out = task.out + at;
        for (Index c = 0; c < channels; ++c)
            out[c] = std::fma(task.x.data[at + c] - task.centre[c], task.slope[c], task.offset[c]);
        if (task.extra == nullptr) continue;
        for (Index c = 0; c < channels; ++c)
            out[c] = std::fma(task.extra[at + c], task.gain[c], out[c]);
    }
}

/// The pixels of some samples in one row.
inline Range pixels_of(const Image& image, Index row, Range samples) {
    const Index first = (row - image.box.rows.begin) * image.samples;
    const Index columns = image.box.columns.size();
    return {(first + samples.begin) * columns, (first + samples.end) * columns};
}

}  // namespace ganglion
