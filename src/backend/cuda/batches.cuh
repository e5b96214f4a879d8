#pragma once

// Loads for a sum that is one chain. Its thread would otherwise wait for each load in turn.

#include "backend/cuda/quad.cuh"

namespace ganglion::gpu {

/// Calls use(load(i)) for each i in order. It starts `Batch` loads together, and fewer near the
/// end.
template <int Batch, class Load, class Use>
__device__ __forceinline__ void in_batches(Range range, Load load, Use use) {
    Index first = range.begin;
#pragma unroll 1
    for (; first + Batch <= range.end; first += Batch) {
        decltype(load(first)) loaded[Batch];
#pragma unroll
        for (int i = 0; i < Batch; ++i) loaded[i] = load(first + i);
#pragma unroll
        for (int i = 0; i < Batch; ++i) use(loaded[i]);
    }
    if constexpr (Batch > 1) in_batches<(Batch + 3) / 4>({first, range.end}, load, use);
}

/// Calls use(values[i]) for each i in order. It reads quads, since a warp's threads all read
/// different cache lines, and so a load costs the same whatever its width.
template <class Use>
__device__ __forceinline__ void along_row(StoredIn values, Range range, Use use) {
    const auto bytes = static_cast<unsigned>(bytes_of(values.precision));
    const auto before = reinterpret_cast<std::uintptr_t>(values.from(range.begin).data.get());
    const Index first_quad = range.begin + (4 - before / bytes % 4) % 4;
    Index i = range.begin;
    for (; i < std::min(range.end, first_quad); ++i) use(values[i]);
    const Index quads = (range.end - i) / 4;
    const auto use_all = [&](const Quad& quad) {
        for (const float value : quad.at) use(value);
    };
    if (values.is_narrow()) {
        in_batches<8>(
            {0, quads}, [&](Index quad) { return Quad::load(values.narrow() + i + 4 * quad); },
            use_all);
    } else {
        in_batches<8>(
            {0, quads}, [&](Index quad) { return Quad::load(values.data + i + 4 * quad); },
            use_all);
    }
    for (i += 4 * quads; i < range.end; ++i) use(values[i]);
}

}  // namespace ganglion::gpu
