#pragma once

// Batch norm's and group norm's arithmetic on a run of pixels, shared by both CPU back ends.

#include <cmath>

#include "backend/image_tasks.hpp"

namespace ganglion {

/// Where the values for a pixel's sample start in an array [sample][channel].
constexpr Index list_start(const Image& image, Index pixel) {
    return pixel / image.row_pixels() % image.samples * image.channels();
}

/// Adds these pixels to the running `sums`. `pixels` count from the start of the task's box.
inline void add_channel_sums(const ChannelSums& task, Range pixels, float* __restrict sums) {
    const Index channels = task.x.channels();
    const float* centre =
        task.centre + (task.for_each_sample ? list_start(task.x, pixels.begin) : 0);
    for (Index at = pixels.begin * channels; at < pixels.end * channels; at += channels) {
        const float* x = task.x.data + at;
        const float* factors = task.factors ? task.factors.data + at : nullptr;
        for (Index c = 0; c < channels; ++c) {
            const float gap = x[c] - centre[c];
            const float factor = factors != nullptr ? factors[c] : gap;
            sums[c] += factor;
            sums[channels + c] = std::fma(factor, gap, sums[channels + c]);
        }
    }
}

/// `values` count from the start of the task's box. The activation function is left to the caller.
inline void map_channels(const ChannelMap task, Range values) {
    const Index channels = task.x.channels();
    for (Index pixel = values.begin / channels; pixel * channels < values.end; ++pixel) {
        const Index first = task.for_each_sample ? list_start(task.x, pixel) : 0;
        const Index at = pixel * channels;
        const Index begin = std::max<Index>(values.begin - at, 0);
        const Index end = std::min(values.end - at, channels);
        const auto mapped = [&](Index c) {
            return std::fma(task.x.data[at + c] - task.centre[first + c], task.slope[first + c],
                            task.offset[first + c]);
        };
        float* const out = task.out.data + at;
        if (task.extra) {
#pragma omp simd
            for (Index c = begin; c < end; ++c)
                out[c] = std::fma(task.extra.data[at + c], task.gain[first + c], mapped(c));
        } else {
#pragma omp simd
            for (Index c = begin; c < end; ++c) out[c] = mapped(c);
        }
    }
}

/// The pixels of some samples in one row.
inline Range pixels_of(const Image& image, Index row, Range samples) {
    const Index first = (row - image.box.rows.begin) * image.samples;
    return {(first + samples.begin) * image.row_pixels(),
            (first + samples.end) * image.row_pixels()};
}

}  // namespace ganglion
