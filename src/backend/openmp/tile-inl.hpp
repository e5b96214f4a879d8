// Compiled once for each SIMD target, by kernels.cpp.
#if defined(GANGLION_TILE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef GANGLION_TILE_INL
#undef GANGLION_TILE_INL
#else
#define GANGLION_TILE_INL
#endif

#include "backend/openmp/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ganglion::HWY_NAMESPACE {

// The sums, one row of b and one broadcast must fit the registers: 6 x 4 + 4 + 1 of the 32 that
// AVX-512 and NEON have, or 6 x 2 + 2 + 1 of AVX2's 16. Eight sums hide a latency of four cycles
// on two ports, so narrow tiles need no more rows than that.
constexpr int widest_tile = HWY_ARCH_X86 && lanes < 16 ? 2 : 4;
constexpr int tallest_tile(int vectors) { return vectors == widest_tile ? 6 : 8; }

// With AVX-512, a broadcast from a fixed distance folds into its multiply-add, which halves the
// instructions of a narrow tile. Elsewhere it is an instruction of its own in any case.
constexpr int tallest_fixed_tile(int vectors) {
    return lanes < 16 || vectors > 2 ? 0 : (vectors == 1 ? 16 : 12);
}

/// Hides where a pointer came from. Otherwise GCC works out the address of every vector of a tile
/// in advance, and then spills them all.
template <class Pointer>
HWY_INLINE Pointer* opaque(Pointer* pointer) {
    asm("" : "+r"(pointer));
    return pointer;
}

/// Every loop here is unrolled, so that the sums stay in registers.
template <int Rows, int Vectors>
struct TileSums {
    static constexpr int count = Rows * Vectors;
    Vector sums[count];

    HWY_INLINE void clear() {
#pragma GCC unroll 32
        for (int i = 0; i < count; ++i) sums[i] = hn::Zero(Tag());
    }

    template <class Column>
    HWY_INLINE void add_term(Column a, const float* b) {
        Vector row[Vectors];
#pragma GCC unroll 4
        for (int v = 0; v < Vectors; ++v) row[v] = hn::LoadU(Tag(), b + v * lanes);
#pragma GCC unroll 16
        for (int r = 0; r < Rows; ++r) {
            const Vector factor = hn::Set(Tag(), a(r));
#pragma GCC unroll 4
            for (int v = 0; v < Vectors; ++v)
                sums[r * Vectors + v] = fused(factor, row[v], sums[r * Vectors + v]);
        }
    }

    template <class Column>
    HWY_INLINE void add_lanewise(Column a, const float* b) {
        const Vector row = hn::LoadU(Tag(), b);
#pragma GCC unroll 16
        for (int r = 0; r < Rows; ++r) sums[r] = fused(hn::LoadU(Tag(), a(r)), row, sums[r]);
    }

    /// Adds the subtree that waits at a level of the stack.
    struct Absorb {
        TileSums& tile;
        const float* stack;

        void operator()(int level) const {
            const float* left = opaque(stack + lanes * count * level);
#pragma GCC unroll 32
            for (int i = 0; i < count; ++i)
                tile.sums[i] = hn::Add(hn::LoadU(Tag(), left + i * lanes), tile.sums[i]);
        }
    };

    /// Takes these sums as leaf number `leaf` of a sum that has more leaves to come.
    HWY_INLINE void push(float* stack, Index leaf) {
        stack = opaque(stack + count * lanes * absorb_completed(leaf, Absorb{*this, stack}));
#pragma GCC unroll 32
        for (int i = 0; i < count; ++i) hn::StoreU(sums[i], Tag(), stack + i * lanes);
    }

    /// Takes these sums as the last leaf, and turns them into the root.
    HWY_INLINE void finish(const float* stack, Index leaf) {
        absorb_remaining(leaf, Absorb{*this, stack});
#pragma GCC unroll 32
        for (int i = 0; i < count; ++i) sums[i] = hn::Add(sums[i], hn::Zero(Tag()));
    }

    HWY_INLINE void add_to_rows(const float* row) {
#pragma GCC unroll 32
        for (int i = 0; i < count; ++i)
            sums[i] = hn::Add(sums[i], hn::LoadU(Tag(), row + i % Vectors * lanes));
    }

    /// Calls body(sum, place) for each vector, with its place in rows that are `out_row` apart.
    template <class Body>
    HWY_INLINE void with_places(float* out, Index out_row, Body body) {
#pragma GCC unroll 16
        for (int r = 0; r < Rows; ++r, out = opaque(out + out_row)) {
#pragma GCC unroll 4
            for (int v = 0; v < Vectors; ++v) body(sums[r * Vectors + v], out + v * lanes);
        }
    }

    HWY_INLINE void load(float* out, Index out_row) {
        with_places(out, out_row,
                    [](Vector& sum, float* place) HWY_ATTR { sum = hn::LoadU(Tag(), place); });
    }

    HWY_INLINE void store(float* out, Index out_row) {
        with_places(out, out_row,
                    [](Vector& sum, float* place) HWY_ATTR { hn::StoreU(sum, Tag(), place); });
    }

    HWY_INLINE void descend(float rate, float* out, Index out_row) {
        with_places(out, out_row, [rate](Vector& sum, float* place) HWY_ATTR {
            hn::StoreU(fused(hn::Set(Tag(), rate), sum, hn::LoadU(Tag(), place)), Tag(), place);
        });
    }
};

/// `Distance` is the tile's `a_row`, or 0 if that is known only at run time. Every call in this
/// function is inlined, so that the sums stay in registers.
template <int Rows, int Vectors, Index Distance = 0, bool Lanewise = false>
HWY_FLATTEN void multiply_tile(const Tile& tile) {
    constexpr int pointers = Distance == 0 ? Rows : 1;  // NOLINT(bugprone-branch-clone)
    const float* a[pointers];
#pragma GCC unroll 8
    for (int r = 0; r < pointers; ++r)
        a[r] = opaque(tile.a +
                      (Distance == 0 && tile.a_rows != nullptr ? tile.a_rows[r] : r * tile.a_row));
    const float* b = tile.b;
    const char* ahead = tile.prefetch;
    const Index* offset = tile.a_offsets;
    const Index* end = offset + tile.terms;
    TileSums<Rows, Vectors> sums;
    if (tile.resumes) {
        sums.load(tile.out, tile.out_row);
    } else {
        sums.clear();
    }
    const auto add_term = [&](Index at) HWY_ATTR {
        if constexpr (Lanewise) {
            sums.add_lanewise([&a, at](int r) { return a[r] + at; }, b);
        } else if constexpr (Distance == 0) {
            sums.add_term([&a, at](int r) { return a[r][at]; }, b);
        } else {
            const float* first = opaque(a[0] + at);
            sums.add_term([first](int r) { return first[r * Distance]; }, b);
        }
        b += tile.b_term;
    };
    // With two vectors a row, the loop's own instructions are a quarter of all. So the tiles that
    // do most of the work take four terms a turn, if a prefetch for every second term skips no
    // line.
    const bool has_fast_loop =
        widest_tile == 2 && Vectors == 2 && Rows >= 5 && tile.prefetch_step <= 32;
    Index leaf = tile.first_leaf;
    for (;; ++leaf, sums.clear()) {
        const Index* leaf_end = offset + std::min(tile.leaf, end - offset);
        for (; has_fast_loop && leaf_end - offset >= 4; offset += 4) {
            __builtin_prefetch(ahead, 0, 2);
            add_term(offset[0]);
            add_term(offset[1]);
            __builtin_prefetch(ahead + 2 * tile.prefetch_step, 0, 2);
            add_term(offset[2]);
            add_term(offset[3]);
            ahead += 4 * tile.prefetch_step;
        }
        for (; offset != leaf_end; ++offset) {
            __builtin_prefetch(ahead, 0, 2);
            add_term(*offset);
            ahead += tile.prefetch_step;
        }
        if (offset == end && tile.last) break;
        sums.push(tile.stack, leaf);
        if (offset == end) return;
    }
    sums.finish(tile.stack, leaf);
    if (tile.bias != nullptr) sums.add_to_rows(tile.bias);
    if (tile.descent != nullptr) {
        sums.descend(*tile.descent, tile.out, tile.out_row);
    } else {
        sums.store(tile.out, tile.out_row);
    }
}

#if HWY_TARGET != HWY_SCALAR

template <int Samples>
void continue_narrow(const NarrowChains& task) {
    // Prefetch this many floats ahead, which is about what memory delivers within its latency.
    constexpr Index distance = 2048;
    const Index row = task.weight_row;
    for (Index neuron = 0; neuron < task.neurons; neuron += lanes) {
        const float* weights = task.weights + neuron * row;
        TileSums<Samples, 1> tile;
        for (int s = 0; s < Samples; ++s)
            tile.sums[s] = hn::LoadU(Tag(), task.sums + s * task.neurons + neuron);
        for (Index term = 0; term < task.terms; term += 4) {
            for (Index line = 0; line < lanes / 4; ++line) {
                __builtin_prefetch(weights + distance + term * lanes + 16 * line);
            }
            Vector columns[4];
            load_columns(Tag(), weights + term, row, columns);
#pragma GCC unroll 4
            for (Index i = 0; i < 4; ++i) {
                if (term + i == task.terms) break;
                const float* input = task.input + (term + i) * Samples;
#pragma GCC unroll 8
                for (int s = 0; s < Samples; ++s)
                    tile.sums[s] = fused(columns[i], hn::Set(Tag(), input[s]), tile.sums[s]);
            }
        }
        tile.store(task.sums + neuron, task.neurons);
    }
}

#endif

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
    if constexpr (Vectors == 1) {
        kernels.lanewise.with_rows[Rows] = multiply_tile<Rows, 1, 0, true>;
        kernels.lanewise.tallest = Rows;
    }
#if HWY_TARGET != HWY_SCALAR
    if constexpr (Vectors == 1 && Rows <= lanes / 2) {
        kernels.narrow[Rows] = continue_narrow<Rows>;
        kernels.narrow_samples = Rows;
    }
#endif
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
