// Compiled once for each SIMD target, by product_kernels.cpp.
// These are the kernels of a depthwise convolution, whose channels do not mix.
#if defined(GANGLION_LANEWISE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef GANGLION_LANEWISE_INL
#undef GANGLION_LANEWISE_INL
#else
#define GANGLION_LANEWISE_INL
#endif

#include "backend/openmp/prefetcher.hpp"
#include "backend/openmp/sums-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ganglion::HWY_NAMESPACE {

/// These kernels take a pair of vectors at a time, and then the odd one at the end, if there is
/// one.
template <int Vectors>
HWY_INLINE Range columns_for(Index columns) {
    const Index pairs_end = divide_up(columns, lanes) / 2 * 2 * lanes;
    return Vectors == 2 ? Range{0, pairs_end} : Range{pairs_end, columns};
}

/// Goes through the terms of some columns of a lanewise tile.
template <int Rows, int Vectors>
struct LanewiseWalk {
    const Tile& tile;
    const float* const (&a)[Rows];
    Index column;
    const Index* entry = tile.a_offsets;

    HWY_INLINE void add_up_to(Index terms, TileSums<Rows, Vectors>& sums) {
        for (const Index* const end = tile.a_offsets + 2 * terms; entry != end; entry += 2)
            sums.add_lanewise(a, entry[0] + column, tile.b + column + entry[1]);
    }
};

/// A Tile that `skips`, in which column j reads a[r * a_row + a_offsets[t] + j]. It has any number
/// of columns, and its sum takes one call. For each vector, it asks the prefetcher for a burst.
template <int Rows, int Vectors = 2>
HWY_FLATTEN void multiply_lanewise(const Tile& tile, Prefetcher& prefetcher) {
    const float* a[Rows];
    find_rows(tile.a, tile.a_row, tile.a_rows, tile.first_row, a);
    const Range columns = columns_for<Vectors>(tile.columns);
    for (Index column = columns.begin; column < columns.end; column += Vectors * lanes) {
        prefetcher.burst(Vectors);
        LanewiseWalk<Rows, Vectors> walk{tile, a, column};
        TileSums<Rows, Vectors> sums;
        sums.clear();
        sums.add_leaves(tile, walk);
        sums.write(tile, {tile.first_row, column});
    }
    if constexpr (Vectors == 2) multiply_lanewise<Rows, 1>(tile, prefetcher);
}

template <int Rows, int Vectors = 2>
HWY_FLATTEN void continue_lanewise(const LanewiseChains& task) {
    const Tile kept{.out = task.sums, .out_row = task.sums_row};
    const float* a[Rows];
    find_rows(task.a, task.a_row, nullptr, 0, a);
    const Range columns = columns_for<Vectors>(task.columns);
    for (Index column = columns.begin; column < columns.end; column += Vectors * lanes) {
        task.prefetcher.burst(Vectors);
        TileSums<Rows, Vectors> sums;
        sums.load(kept, {0, column});
        for (Index term = 0; term < task.terms; ++term)
            sums.add_lanewise(a, term * task.a_term + column, task.b + term * task.b_term + column);
        sums.store(kept, {0, column});
    }
    if constexpr (Vectors == 2) continue_lanewise<Rows, 1>(task);
}

template <int Rows = 1>
void list_lanewise(Kernels& kernels) {
    kernels.lanewise[Rows] = multiply_lanewise<Rows>;
    if constexpr (Rows <= LanewiseChains::most_rows)
        kernels.continue_lanewise[Rows] = continue_lanewise<Rows>;
    if constexpr (Rows < Kernels::most_lanewise_rows) list_lanewise<Rows + 1>(kernels);
}

}  // namespace ganglion::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
