// Compiled once for each SIMD target, by kernels.cpp. This is the kernel of ChannelSums.
#if defined(GANGLION_CHANNELS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef GANGLION_CHANNELS_INL
#undef GANGLION_CHANNELS_INL
#else
#define GANGLION_CHANNELS_INL
#endif

#include "backend/openmp/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ganglion::HWY_NAMESPACE {

/// Continues the sums of `Vectors` vectors of channels from `first` on, and then those of the rest.
template <bool HasFactors, int Vectors = 4>
HWY_INLINE void sum_channels_from(const ChannelSums& task, Range pixels, const float* centres,
                                  Index first, float* sums) {
    const Index channels = task.x.channels();
    const Index room = room_for_channels(channels);
    const Index ahead = pixels.size() * channels;
    for (; first + (Vectors - 1) * lanes < channels; first += Vectors * lanes) {
        Vector centre[Vectors];
        Vector plain[Vectors];
        Vector weighted[Vectors];
#pragma GCC unroll 4
        for (int v = 0; v < Vectors; ++v) {
            centre[v] = hn::LoadU(Tag(), centres + first + v * lanes);
            plain[v] = hn::LoadU(Tag(), sums + first + v * lanes);
            weighted[v] = hn::LoadU(Tag(), sums + room + first + v * lanes);
        }
        for (Index pixel = pixels.begin; pixel < pixels.end; ++pixel) {
#pragma GCC unroll 4
            for (int v = 0; v < Vectors; ++v) {
                const Index at = pixel * channels + first + v * lanes;
                if (v * lanes % 16 == 0) {
                    __builtin_prefetch(task.x.data + at + ahead);
                    if (HasFactors) __builtin_prefetch(task.factors.data + at + ahead);
                }
                const Vector gap = hn::Sub(hn::LoadU(Tag(), task.x.data + at), centre[v]);
                const Vector factor = HasFactors ? hn::LoadU(Tag(), task.factors.data + at) : gap;
                plain[v] = hn::Add(plain[v], factor);
                weighted[v] = fused(factor, gap, weighted[v]);
            }
        }
#pragma GCC unroll 4
        for (int v = 0; v < Vectors; ++v) {
            hn::StoreU(plain[v], Tag(), sums + first + v * lanes);
            hn::StoreU(weighted[v], Tag(), sums + room + first + v * lanes);
        }
    }
    if constexpr (Vectors > 1)
        sum_channels_from<HasFactors, Vectors / 2>(task, pixels, centres, first, sums);
}

/// It takes a few pixels at a time through all channels, so that it reads memory in order.
HWY_FLATTEN inline void sum_pixels(const ChannelSums& task, Range pixels, float* sums) {
    const Index channels = task.x.channels();
    const float* centres =
        task.centre + (task.for_each_sample ? list_start(task.x, pixels.begin) : 0);
    const Index run = std::max<Index>(512 / channels, 8);
    for (Index first = pixels.begin; first < pixels.end; first += run) {
        const Range part{first, std::min(first + run, pixels.end)};
        if (task.factors) {
            sum_channels_from<true>(task, part, centres, 0, sums);
        } else {
            sum_channels_from<false>(task, part, centres, 0, sums);
        }
    }
}

}  // namespace ganglion::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
