// Compiled once for each SIMD target, by product_kernels.cpp.
#if defined(GANGLION_SUMS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef GANGLION_SUMS_INL
#undef GANGLION_SUMS_INL
#else
#define GANGLION_SUMS_INL
#endif

#include "backend/openmp/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ganglion::HWY_NAMESPACE {

/// Hides where a pointer came from. Otherwise GCC works out the address of every vector of a tile
/// in advance, and then spills them all.
template <class Pointer>
HWY_INLINE Pointer* opaque(Pointer* pointer) {
    asm("" : "+r"(pointer));
    return pointer;
}

/// Finds rows that are `distance` apart, or else at the `listed` offsets, from row `first` on.
template <class Float, int Rows>
HWY_INLINE void find_rows(Float* array, Index distance, const Index* listed, Index first,
                          Float* (&rows)[Rows]) {
    if (listed != nullptr) {
#pragma GCC unroll 16
        for (int r = 0; r < Rows; ++r) rows[r] = opaque(array + listed[first + r]);
    } else {
        array += first * distance;
#pragma GCC unroll 16
        for (int r = 0; r < Rows; ++r, array += distance) rows[r] = array = opaque(array);
    }
}

/// Where some sums lie in a tile's output.
struct Corner {
    Index row;
    Index column;
};

/// Writes those of the sums that lie in the tile's columns. `sums` is [rows][width].
HWY_NOINLINE inline void write_part(const Tile& tile, Corner corner, const float* sums, Index rows,
                                    Index width) {
    for (Index r = corner.row; r < corner.row + rows; ++r, sums += width) {
        const Index place = tile.out_rows != nullptr ? tile.out_rows[r] : r * tile.out_row;
        std::copy_n(sums, tile.columns - corner.column, tile.out + place + corner.column);
    }
}

/// The sums of a tile. Every loop here is unrolled, so that they stay in registers. They would not
/// if a lambda or another function that is inlined late held a reference to them.
template <int Rows, int Vectors>
class TileSums {
public:
    HWY_INLINE Vector& at(int row, int vector) { return sums_[row * Vectors + vector]; }

    HWY_INLINE void clear() {
#pragma GCC unroll 32
        for (int i = 0; i < count; ++i) sums_[i] = hn::Zero(Tag());
    }

    /// Adds a term in which each lane has a factor of its own, in a[r][at + lane].
    HWY_INLINE void add_lanewise(const float* const (&a)[Rows], Index at, const float* b) {
#pragma GCC unroll 4
        for (int v = 0; v < Vectors; ++v) {
            const Vector row = hn::LoadU(Tag(), b + v * lanes);
#pragma GCC unroll 16
            for (int r = 0; r < Rows; ++r)
                sums_[r * Vectors + v] =
                    fused(hn::LoadU(Tag(), a[r] + at + v * lanes), row, sums_[r * Vectors + v]);
        }
    }

    /// Computes the tile with this number among a call's repeats.
    template <class Walk>
    HWY_INLINE void compute(const Tile& tile, Index number, Walk& walk) {
        const Corner corner{tile.first_row + number * Rows, 0};
        if (tile.resumes) {
            load(tile, corner);
        } else {
            clear();
        }
        add_leaves(tile, walk);
        const Index place = number * count * lanes;
        if (!tile.last) return push(tile.stack + place, tile.subtree, tile.stack_level);
        if (tile.subtree > 0) absorb_all(tile.stack + place, tile.subtree, tile.stack_level);
        write(tile, corner);
    }

    /// Adds the leaves of one call as a tree. walk.add_up_to(n, sums) continues the chains up to
    /// term n. The open nodes lie at the same place in every call, and so stay in L1.
    template <class Walk>
    HWY_INLINE void add_leaves(const Tile& tile, Walk& walk) {
        HWY_ALIGN float nodes[lanes * count * Tile::most_levels];
        for (Index leaf = 0, end = 0;; ++leaf, clear()) {
            end = tile.leaf_ends != nullptr ? tile.leaf_ends[leaf]
                                            : std::min(end + tile.leaf, tile.terms);
            walk.add_up_to(end, *this);
            if (end == tile.terms) return absorb_all(nodes, leaf);
            push(nodes, leaf);
        }
    }

    /// Takes these sums as number `node` of a level that has more nodes to come. This and the next
    /// function follow absorb_completed() and absorb_remaining() of partition/tree.hpp.
    HWY_INLINE void push(float* stack, Index node, Index level = count * lanes) {
        for (; (node & 1) != 0; node >>= 1, stack += level) absorb(stack);
        stack = opaque(stack);
#pragma GCC unroll 32
        for (int i = 0; i < count; ++i) hn::StoreU(sums_[i], Tag(), stack + i * lanes);
    }

    /// Takes these sums as the last node, and turns them into the root.
    HWY_INLINE void absorb_all(const float* stack, Index node, Index level = count * lanes) {
        for (; node != 0; node >>= 1, stack += level) {
            if ((node & 1) != 0) absorb(stack);
        }
    }

    HWY_INLINE void load(const Tile& tile, Corner corner) {
        with_places<Access::read>(tile, corner);
    }
    HWY_INLINE void store(const Tile& tile, Corner corner) {
        with_places<Access::write>(tile, corner);
    }

    /// Finishes the sums, and writes them to the tile's output.
    HWY_INLINE void write(const Tile& tile, Corner corner) {
        add_bias(tile, corner);
        if (tile.rectifies) {
#pragma GCC unroll 32
            for (int i = 0; i < count; ++i)
                sums_[i] = hn::IfThenZeroElse(hn::Le(sums_[i], hn::Zero(Tag())), sums_[i]);
        }
        if (tile.descent != nullptr) {
            with_places<Access::update>(tile, corner);
        } else if (tile.columns == 0 || corner.column + Vectors * lanes <= tile.columns) {
            store(tile, corner);
        } else {
            HWY_ALIGN float all[count * lanes];
            push(all, 0);
            write_part(tile, corner, all, Rows, Vectors * lanes);
        }
    }

private:
    static constexpr int count = Rows * Vectors;

    HWY_INLINE void absorb(const float* left) {
        left = opaque(left);
#pragma GCC unroll 32
        for (int i = 0; i < count; ++i)
            sums_[i] = hn::Add(hn::LoadU(Tag(), left + i * lanes), sums_[i]);
    }

    /// It also adds the +0 that ends every sum, which can just as well be added to the bias.
    HWY_INLINE void add_bias(const Tile& tile, Corner corner) {
        const Vector zero = hn::Zero(Tag());
        if (const float* bias = tile.row_bias; bias != nullptr) {
#pragma GCC unroll 32
            for (int i = 0; i < count; ++i)
                sums_[i] = hn::Add(sums_[i],
                                   hn::Add(hn::Set(Tag(), bias[corner.row + i / Vectors]), zero));
        } else if (bias = tile.column_bias; bias != nullptr) {
#pragma GCC unroll 32
            for (int i = 0; i < count; ++i) {
                const Vector each = hn::LoadU(Tag(), bias + corner.column + i % Vectors * lanes);
                sums_[i] = hn::Add(sums_[i], hn::Add(each, zero));
            }
        } else {
#pragma GCC unroll 32
            for (int i = 0; i < count; ++i) sums_[i] = hn::Add(sums_[i], zero);
        }
    }

    /// Loads the sums from the tile's output, stores them, or takes a step of descent with them.
    template <Access Way>
    HWY_INLINE void with_places(const Tile& tile, Corner corner) {
        float* const out = tile.out + corner.column;
        const Index* const listed = tile.out_rows;
        const Index distance = tile.out_row;
        const Vector rate = hn::Set(Tag(), Way == Access::update ? *tile.descent : 0);
#pragma GCC unroll 16
        for (int r = 0; r < Rows; ++r) {
            const Index row = corner.row + r;
            float* const first = opaque(out + (listed != nullptr ? listed[row] : row * distance));
#pragma GCC unroll 16
            for (int v = 0; v < Vectors; ++v) {
                float* const place = first + v * lanes;
                if constexpr (Way == Access::read) at(r, v) = hn::LoadU(Tag(), place);
                if constexpr (Way == Access::write) hn::StoreU(at(r, v), Tag(), place);
                if constexpr (Way == Access::update)
                    hn::StoreU(fused(rate, at(r, v), hn::LoadU(Tag(), place)), Tag(), place);
            }
        }
    }

    Vector sums_[count];
};

}  // namespace ganglion::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
