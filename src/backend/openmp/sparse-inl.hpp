// Compiled once for each SIMD target, by product_kernels.cpp.
// These are the kernels of a SparseProduct.
#if defined(GANGLION_SPARSE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef GANGLION_SPARSE_INL
#undef GANGLION_SPARSE_INL
#else
#define GANGLION_SPARSE_INL
#endif

#include <bit>

#include "backend/openmp/panels.hpp"
#include "backend/openmp/prefetcher.hpp"
#include "backend/openmp/sums-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ganglion::HWY_NAMESPACE {

/// A row has whole panels, and enough sums to hide the latency of a multiply-add.
constexpr int sparse_vectors = std::max<int>(8, Panels::widest / lanes);
constexpr Index sparse_columns = sparse_vectors * lanes;

/// Goes through those terms of one row that its mask names.
class MaskWalk {
public:
    HWY_INLINE MaskWalk(const Tile& tile, Index row)
        : a_(tile.a + row * tile.a_row),
          b_(tile.b),
          left_(tile.a_masks != nullptr ? tile.a_masks[row] : -1) {}

    HWY_INLINE void add_up_to(Index terms, TileSums<1, sparse_vectors>& sums) {
        std::uint64_t bits = left_ & (~std::uint64_t{0} >> (Tile::most_masked_terms - terms));
        for (left_ ^= bits; bits != 0; bits &= bits - 1) {
            const Index term = std::countr_zero(bits);
            const Vector factor = hn::Set(Tag(), a_[term]);
            const float* const b = opaque(b_ + term * sparse_columns);
#pragma GCC unroll 16
            for (int v = 0; v < sparse_vectors; ++v)
                sums.at(0, v) = fused(factor, hn::Load(Tag(), b + v * lanes), sums.at(0, v));
        }
    }

private:
    const float* a_;
    const float* b_;
    std::uint64_t left_;
};

HWY_FLATTEN inline void multiply_sparse(const Tile& tile, Prefetcher& prefetcher) {
    for (Index row = 0; row < tile.repeats; ++row) {
        prefetcher.burst();
        MaskWalk walk(tile, row);
        TileSums<1, sparse_vectors> sums;
        sums.compute(tile, row, walk);
    }
}

inline void find_masks(const float* values, Index pitch, Index rows, Index* masks) {
    for (Index row = 0; row < rows; ++row) {
        std::uint64_t zeros = 0;
        for (Index term = 0; term < pitch; term += lanes, values += lanes) {
            std::array<std::uint8_t, 8> bytes{};
            hn::StoreMaskBits(Tag(), hn::Eq(hn::LoadU(Tag(), values), hn::Zero(Tag())),
                              bytes.data());
            zeros |= (bytes[0] | std::uint64_t{bytes[1]} << 8U) << term;
        }
        masks[row] = static_cast<Index>(~zeros);
    }
}

inline void list_sparse(Kernels& kernels) {
    kernels.sparse_columns = sparse_columns;
    kernels.sparse = multiply_sparse;
    kernels.find_masks = find_masks;
}

}  // namespace ganglion::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
