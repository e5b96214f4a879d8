// Compiled once for each SIMD target, by product_kernels.cpp.
#if defined(GANGLION_TILE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef GANGLION_TILE_INL
#undef GANGLION_TILE_INL
#else
#define GANGLION_TILE_INL
#endif

#include "backend/openmp/prefetcher.hpp"
#include "backend/openmp/sums-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ganglion::HWY_NAMESPACE {

// Eight sums hide a latency of four cycles on two ports, so narrow tiles need no more rows.
constexpr int tallest_tile(int vectors) { return vectors == widest_tile ? 6 : 8; }

// With AVX-512, a broadcast from a fixed distance folds into its multiply-add, which halves the
// instructions of a narrow tile. Elsewhere it is an instruction of its own in any case.
constexpr int tallest_fixed_tile(int vectors) {
    return lanes < 16 || vectors > 2 ? 0 : (vectors == 1 ? 16 : 12);
}

/// Goes through the terms of one tile. `Distance` is its `a_row`, or 0 if that is known only at run
/// time. All of this is inlined, so that the sums and the pointers stay in registers.
template <int Rows, int Vectors, Index Distance>
class TermWalk {
public:
    HWY_INLINE TermWalk(const Tile& tile, Index first_row, const char* prefetch)
        : ahead(prefetch), tile_(tile), b_(tile.b), entry_(tile.a_offsets) {
        find_rows(tile.a, tile.a_row, tile.a_rows, first_row, a_);
    }

    /// Continues the chains up to term number `terms`.
    HWY_INLINE void add_up_to(Index terms, TileSums<Rows, Vectors>& sums) {
        if (Distance == 0 && tile_.skips) {
            add_entries<2>(tile_.a_offsets + 2 * terms, sums);
        } else {
            add_entries<1>(tile_.a_offsets + terms, sums);
        }
    }

    const char* ahead;  ///< what is to be prefetched next

private:
    // With two vectors a row, the loop's own instructions would be a quarter of all. So the tiles
    // that do most of the work have the four terms of a turn written out.
    static constexpr bool is_unrolled = widest_tile == 2 && Vectors == 2 && Rows >= 4;

    /// An entry of the table of offsets has `Size` numbers.
    template <Index Size>
    HWY_INLINE void add_entries(const Index* end, TileSums<Rows, Vectors>& sums) {
        for (; is_unrolled && end - entry_ >= 4 * Size; entry_ += 4 * Size) {
            prefetch();
#pragma GCC unroll 4
            for (Index i = 0; i < 4; ++i) add_term<Size>(entry_ + i * Size, sums);
        }
        while (entry_ != end) {
            prefetch();
            const Index* const turn_end = opaque(end - entry_ > 4 * Size ? entry_ + 4 * Size : end);
            for (; entry_ != turn_end; entry_ += Size) add_term<Size>(entry_, sums);
        }
    }

    template <Index Size>
    HWY_INLINE void add_term(const Index* entry, TileSums<Rows, Vectors>& sums) {
        const float* const b = Size == 2 ? opaque(b_ + entry[1]) : b_;
        if constexpr (Size == 1) b_ += tile_.b_term;
        const Index at = entry[0];
        const float* const first = Distance == 0 ? nullptr : opaque(a_[0] + at);
        Vector row[Vectors];
#pragma GCC unroll 4
        for (int v = 0; v < Vectors; ++v) row[v] = hn::LoadU(Tag(), b + v * lanes);
#pragma GCC unroll 16
        for (int r = 0; r < Rows; ++r) {
            const Vector factor =
                hn::Set(Tag(), Distance == 0 ? a_[r % pointers][at] : first[r * Distance]);
#pragma GCC unroll 4
            for (int v = 0; v < Vectors; ++v) sums.at(r, v) = fused(factor, row[v], sums.at(r, v));
        }
    }

    HWY_INLINE void prefetch() {
        if (ahead >= tile_.prefetch_end) return;
        for (const char* const end = ahead + tile_.prefetch_step; ahead < end;
             ahead += Prefetcher::line)
            __builtin_prefetch(ahead, 0, 2);
    }

    static constexpr int pointers = Distance == 0 ? Rows : 1;  // NOLINT(bugprone-branch-clone)

    const Tile& tile_;
    const float* a_[pointers];
    const float* b_;
    const Index* entry_;
};

template <int Rows, int Vectors, Index Distance = 0>
HWY_FLATTEN void multiply_tile(const Tile& tile) {
    const char* ahead = tile.prefetch;
    for (Index number = 0; number < tile.repeats; ++number) {
        TermWalk<Rows, Vectors, Distance> walk(tile, tile.first_row + number * Rows, ahead);
        TileSums<Rows, Vectors> sums;
        sums.compute(tile, number, walk);
        ahead = walk.ahead;
    }
}

/// Registers the fixed-distance tiles that are taller than the general ones.
template <int Vectors, int Rows, std::size_t Which = 1>
void list_fixed_tiles(Kernels& kernels) {
    if constexpr (Rows <= tallest_fixed_tile(Vectors) && Which < Kernels::fixed_distances.size()) {
        Tiles& tiles = kernels.all_tiles[Which][Vectors];
        tiles.with_rows[Rows] = multiply_tile<Rows, Vectors, Kernels::fixed_distances[Which]>;
        tiles.tallest = Rows;
        list_fixed_tiles<Vectors, Rows, Which + 1>(kernels);
        if constexpr (Which == 1) list_fixed_tiles<Vectors, Rows + 1>(kernels);
    }
}

template <int Rows = 1, int Vectors = 1>
void list_tiles(Kernels& kernels) {
    for (auto& widths : kernels.all_tiles) {
        widths[Vectors].with_rows[Rows] = multiply_tile<Rows, Vectors>;
        widths[Vectors].tallest = Rows;
    }
    kernels.vectors = Vectors;
    if constexpr (Rows < tallest_tile(Vectors)) {
        list_tiles<Rows + 1, Vectors>(kernels);
    } else {
        list_fixed_tiles<Vectors, Rows + 1>(kernels);
        if constexpr (Vectors < widest_tile) list_tiles<1, Vectors + 1>(kernels);
    }
}

}  // namespace ganglion::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
