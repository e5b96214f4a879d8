// Compiled once for each SIMD target, by product_kernels.cpp.
// These are a dense layer's products on a batch that would leave half the lanes empty.
#if defined(GANGLION_NARROW_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef GANGLION_NARROW_INL
#undef GANGLION_NARROW_INL
#else
#define GANGLION_NARROW_INL
#endif

#include "backend/openmp/prefetcher.hpp"
#include "backend/openmp/sums-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ganglion::HWY_NAMESPACE {

#if HWY_TARGET != HWY_SCALAR

template <int Samples>
HWY_FLATTEN void continue_narrow(const NarrowChains& task) {
    // With few samples, one vector of neurons has too few chains to hide their latency.
    constexpr int vectors = Samples <= 4 && 2 * lanes <= NarrowChains::unit ? 2 : 1;
    constexpr Index together = vectors * lanes;
    // Prefetch this many floats ahead, which is about what memory delivers within its latency.
    constexpr Index distance = 1024;
    const Index row = task.weight_row;
    const Tile kept{.out = task.sums, .out_row = task.neurons};
    for (Index neuron = 0; neuron < task.neurons; neuron += together) {
        const float* weights = task.weights + neuron * row;
        const Index beyond = neuron * row + distance - task.neurons * row;
        const float* ahead = beyond < 0 ? weights + distance : task.next_weights + beyond;
        TileSums<Samples, vectors> tile;
        tile.load(kept, {0, neuron});
        for (Index term = 0; term < task.terms; term += 4) {
#pragma GCC unroll 4
            for (Index line = 0; line < together / 4; ++line)
                __builtin_prefetch(ahead + term * together + 16 * line);
#pragma GCC unroll 2
            for (int v = 0; v < vectors; ++v) {
                Vector columns[4];
                load_columns(Tag(), weights + v * lanes * row + term, row, columns);
#pragma GCC unroll 4
                for (Index i = 0; i < 4; ++i) {
                    if (term + i == task.terms) break;
                    const float* input = task.input + (term + i) * Samples;
#pragma GCC unroll 8
                    for (int s = 0; s < Samples; ++s) {
                        Vector& sum = tile.at(s, v);
                        sum = fused(columns[i], hn::Set(Tag(), input[s]), sum);
                    }
                }
            }
        }
        tile.store(kept, {0, neuron});
    }
}

#endif

/// `repeats` rows of a Tile whose terms are consecutive in `a`, and are one leaf. So few terms do
/// not make up for filling and emptying a tile's registers. Each row asks for a burst.
template <int Terms>
HWY_FLATTEN void multiply_few_terms(const Tile& given, Prefetcher& prefetcher) {
    const Tile tile = given;  // a copy, which no store can change
    const Vector rate = hn::Set(Tag(), tile.descent != nullptr ? *tile.descent : 0);
    for (Index row = 0; row < tile.repeats; ++row) {
        prefetcher.burst();
        Vector factors[Terms];
#pragma GCC unroll 8
        for (int t = 0; t < Terms; ++t) factors[t] = hn::Set(Tag(), tile.a[row * tile.a_row + t]);
        float* const out = tile.out + row * tile.out_row;
        for (Index column = 0; column < tile.columns; column += lanes) {
            Vector sum = hn::Zero(Tag());
#pragma GCC unroll 8
            for (int t = 0; t < Terms; ++t)
                sum = fused(factors[t], hn::LoadU(Tag(), tile.b + t * tile.b_term + column), sum);
            sum = hn::Add(sum, hn::Zero(Tag()));
            if (tile.descent != nullptr) sum = fused(rate, sum, hn::LoadU(Tag(), out + column));
            hn::StoreU(sum, Tag(), out + column);
        }
    }
}

template <int Samples = 1>
void list_narrow(Kernels& kernels) {
    kernels.few_terms[Samples] = multiply_few_terms<Samples>;
#if HWY_TARGET != HWY_SCALAR
    if constexpr (Samples <= lanes / 2) {
        kernels.narrow[Samples] = continue_narrow<Samples>;
        kernels.narrow_samples = Samples;
    }
#endif
    if constexpr (Samples < Kernels::most_rows) list_narrow<Samples + 1>(kernels);
}

}  // namespace ganglion::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
