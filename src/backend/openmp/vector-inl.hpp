// Compiled once for each SIMD target.
#if defined(GANGLION_VECTOR_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef GANGLION_VECTOR_INL
#undef GANGLION_VECTOR_INL
#else
#define GANGLION_VECTOR_INL
#endif

#include <hwy/highway.h>

#include "backend/openmp/kernels.hpp"

HWY_BEFORE_NAMESPACE();
namespace ganglion::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::CappedTag<float, 16>;
using Vector = hn::Vec<Tag>;
constexpr Index lanes = hn::MaxLanes(Tag());

/// The vectors in a row of a register tile. The sums, one row of b and one broadcast must fit the
/// registers: 6 x 4 + 4 + 1 of the 32 that AVX-512 and NEON have, or 6 x 2 + 2 + 1 of AVX2's 16.
constexpr int widest_tile = HWY_ARCH_X86 && lanes < 16 ? 2 : 4;

/// A true fused multiply-add. Highway's MulAdd rounds twice on a target without the instruction.
HWY_INLINE Vector fused(Vector a, Vector b, Vector c) {
#if HWY_NATIVE_FMA
    return hn::MulAdd(a, b, c);
#else
    std::array<std::array<float, lanes>, 3> parts{};
    hn::StoreU(a, Tag(), parts[0].data());
    hn::StoreU(b, Tag(), parts[1].data());
    hn::StoreU(c, Tag(), parts[2].data());
    for (Index i = 0; i < lanes; ++i) parts[2][i] = std::fma(parts[0][i], parts[1][i], parts[2][i]);
    return hn::LoadU(Tag(), parts[2].data());
#endif
}

#if HWY_TARGET != HWY_SCALAR

/// Loads four floats from each of several addresses, `stride` apart.
template <class D>
HWY_INLINE hn::Vec<D> load_quads(D d, const float* from, Index stride) {
    constexpr Index quads = hn::MaxLanes(D()) / 4;
    if constexpr (quads == 1) {
        return hn::LoadU(d, from);
    } else {
        const hn::Half<D> half;
        return hn::Combine(d, load_quads(half, from + quads / 2 * stride, stride),
                           load_quads(half, from, stride));
    }
}

/// Loads four columns, with one row in each lane. The loads do the part of the transposition that
/// crosses 128-bit blocks, which leaves only two cheap shuffles per vector.
template <class D>
HWY_INLINE void load_columns(D d, const float* from, Index row, hn::Vec<D> (&columns)[4]) {
    const hn::Repartition<double, D> pairs;
    const auto row0 = load_quads(d, from, 4 * row);
    const auto row1 = load_quads(d, from + row, 4 * row);
    const auto row2 = load_quads(d, from + 2 * row, 4 * row);
    const auto row3 = load_quads(d, from + 3 * row, 4 * row);
    const auto low01 = hn::BitCast(pairs, hn::InterleaveLower(d, row0, row1));
    const auto low23 = hn::BitCast(pairs, hn::InterleaveLower(d, row2, row3));
    const auto high01 = hn::BitCast(pairs, hn::InterleaveUpper(d, row0, row1));
    const auto high23 = hn::BitCast(pairs, hn::InterleaveUpper(d, row2, row3));
    columns[0] = hn::BitCast(d, hn::InterleaveLower(pairs, low01, low23));
    columns[1] = hn::BitCast(d, hn::InterleaveUpper(pairs, low01, low23));
    columns[2] = hn::BitCast(d, hn::InterleaveLower(pairs, high01, high23));
    columns[3] = hn::BitCast(d, hn::InterleaveUpper(pairs, high01, high23));
}

#endif

/// Transposes `Width` rows at a time. The remainder uses a narrower vector.
template <Index Width>
void transpose(const float* from, Index from_row, float* to, Index to_row, Index rows,
               Index columns) {
    constexpr Index band = Width >= 4 ? Width : 1;
    for (; rows >= band; rows -= band, from += band * from_row, to += band) {
        Index column = 0;
#if HWY_TARGET != HWY_SCALAR
        if constexpr (Width >= 4) {
            const hn::CappedTag<float, Width> d;
            for (; column + 4 <= columns; column += 4) {
                hn::Vec<decltype(d)> four[4];
                load_columns(d, from + column, from_row, four);
                for (Index i = 0; i < 4; ++i) hn::StoreU(four[i], d, to + (column + i) * to_row);
            }
        }
#endif
        for (; column < columns; ++column) {
            for (Index row = 0; row < band; ++row)
                to[column * to_row + row] = from[row * from_row + column];
        }
    }
    if constexpr (Width >= 4) transpose<Width / 2>(from, from_row, to, to_row, rows, columns);
}

}  // namespace ganglion::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
