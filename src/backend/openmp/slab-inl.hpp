// Compiled once for each SIMD target, by kernels.cpp. It is the instruction of tensor_core.hpp with
// a sum in each lane.
#if defined(GANGLION_SLAB_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef GANGLION_SLAB_INL
#undef GANGLION_SLAB_INL
#else
#define GANGLION_SLAB_INL
#endif

#include <cstring>

#include "backend/openmp/slab.hpp"
#include "backend/openmp/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ganglion::HWY_NAMESPACE {

// These are the compiler's own vectors. Highway's conversion to integers also repairs overflows,
// which would nearly double the work of a term.
constexpr Index slab_lanes = std::max<Index>(lanes, 4);
using Floats [[gnu::vector_size(4 * slab_lanes)]] = float;
using Ints [[gnu::vector_size(4 * slab_lanes)]] = std::int32_t;
using Words [[gnu::vector_size(4 * slab_lanes)]] = std::uint32_t;
using Codes [[gnu::vector_size(4 * slab_lanes)]] = std::int16_t;  ///< for two vectors of Floats
using WrappingCodes [[gnu::vector_size(4 * slab_lanes)]] = std::uint16_t;

template <class Lanes>
HWY_INLINE Lanes larger(Lanes a, Lanes b) {
    return a > b ? a : b;
}

template <class Lanes>
HWY_INLINE Lanes load_lanes(const void* from) {
    Lanes all;
    std::memcpy(&all, from, sizeof all);
    return all;
}

/// Two vectors of one row's sums. Within the limits below, float32 computes an instruction exactly.
/// The few sums that pass them are noted, and left to the plain arithmetic.
class SumPair {
public:
    HWY_INLINE void load(const float* sums) {
        for (int half = 0; half < 2; ++half) {
            sums_[half] = load_lanes<Floats>(sums + half * slab_lanes);
            const Words size = (Words)sums_[half] & ~sign_bit;
            const Ints is_usual = size - bits_of(-limit) < bits_of(limit) - bits_of(-limit);
            most_units_[half] = (Words)((size != 0) & ~is_usual);
        }
    }

    /// `top` is the largest sum of two codes among the instruction's terms.
    HWY_INLINE void begin(Codes top) {
        most_codes_ = larger(most_codes_, top);
        const WrappingCodes above_zeros = (WrappingCodes)top - least_nonzero;
        least_codes_ = above_zeros < least_codes_ ? above_zeros : least_codes_;
        const Codes fields = larger(top, Codes{} + least_usual) - (both_biases - 127);
        const std::array<Ints, 2> halves = widened(fields);
        for (int half = 0; half < 2; ++half) {
            const Ints own = (Ints)sums_[half] & 0x7F800000;
            largest_[half] = (Words)larger((Ints)((Words)halves[half] << 23U), own);
            scales_[half] = (Floats)(bits_of(25) + bits_of(0) - largest_[half]);
            units_[half] = cut(sums_[half] * scales_[half]);
        }
    }

    HWY_INLINE void add(float left, const Floats (&right)[2]) {
        for (int half = 0; half < 2; ++half)
            units_[half] += cut(left * right[half] * scales_[half]);
    }

    HWY_INLINE void end() {
        for (int half = 0; half < 2; ++half) {
            const Words units = units_[half];
            const Words size = (Words)larger((Ints)units, (Ints)-units);
            most_units_[half] = larger(most_units_[half], size);
            // With the first bit that float32 cannot hold cleared, the conversion rounds down.
            const Floats kept = __builtin_convertvector((Ints)(size & ~(size >> 24U)), Floats);
            sums_[half] = kept * (Floats)((largest_[half] - (25U << 23U)) | (units & sign_bit));
        }
    }

    HWY_INLINE void store(const SlabProduct& product, Index row, Index column) const {
        const Codes codes_fail =
            (most_codes_ > both_biases + limit) | (least_codes_ < least_usual - least_nonzero);
        const Ints units_fail = larger(most_units_[0], most_units_[1]) >= most_safe_units;
        float* const out = &product.sums->at[row][column];
        if (HWY_LIKELY(is_zero((Ints)codes_fail | units_fail))) {
            std::memcpy(out, sums_, sizeof sums_);
            return;
        }
        for (int lane = 0; lane < 2 * slab_lanes && column + lane < product.columns; ++lane) {
            const bool fails = codes_fail[lane] != 0 || units_fail[lane % slab_lanes] != 0;
            out[lane] = fails ? product.continued(row, column + lane)
                              : sums_[lane / slab_lanes][lane % slab_lanes];
        }
    }

private:
    /// The size of the largest and the smallest exponent that is usual.
    static constexpr std::int16_t limit = 100;
    static constexpr std::int16_t both_biases = 2 * Slab::code_bias;
    static constexpr std::int16_t least_usual = both_biases - limit;
    static constexpr std::uint16_t least_nonzero = both_biases - 2 * 126;
    /// Seventeen terms can overflow 32 bits, but only so far that they are then still above this.
    static constexpr std::uint32_t most_safe_units = 62U << 25U;
    static constexpr std::uint32_t sign_bit = 1U << 31U;

    static constexpr std::uint32_t bits_of(int exponent) {
        return static_cast<std::uint32_t>(exponent + 127) << 23U;
    }
    HWY_INLINE static Words cut(Floats values) {
        return (Words) __builtin_convertvector(values, Ints);
    }
    HWY_INLINE static bool is_zero(Ints bits) {
        const hn::RebindToSigned<Tag> d;
        std::int32_t all[slab_lanes];
        std::memcpy(all, &bits, sizeof all);
        auto any = hn::Zero(d);
        for (int i = 0; i < slab_lanes; i += lanes) any = hn::Or(any, hn::LoadU(d, all + i));
        return hn::AllTrue(d, hn::Eq(any, hn::Zero(d)));
    }
    HWY_INLINE static std::array<Ints, 2> widened(Codes codes) {
        using Wide [[gnu::vector_size(8 * slab_lanes)]] = std::int32_t;
        const Wide all = __builtin_convertvector(codes, Wide);
        std::array<Ints, 2> halves;
        std::memcpy(halves.data(), &all, sizeof all);
        return halves;
    }

    Floats sums_[2];
    // Of the present instruction: 2 to the largest exponent, its 25th bit's inverse, and the sum.
    Words largest_[2];
    Floats scales_[2];
    Words units_[2];
    // The extremes of all instructions so far.
    Words most_units_[2];
    Codes most_codes_{};
    WrappingCodes least_codes_ = ~WrappingCodes{};
};

template <int Rows>
HWY_INLINE void multiply_rows(const SlabProduct& product, Index row, Index column) {
    const Slab& left = *product.left;
    const Slab& right = *product.right;
    SumPair pairs[Rows];
    for (int r = 0; r < Rows; ++r) pairs[r].load(&product.sums->at[row + r][column]);
    for (Index first = 0; first < product.terms; first += instruction_terms) {
        const Index end = std::min<Index>(first + instruction_terms, product.terms);
        Codes tops[Rows]{};
#pragma GCC unroll 4
        for (Index term = first; term < end; ++term) {
            const auto codes = load_lanes<Codes>(&right.codes[term][column]);
            for (int r = 0; r < Rows; ++r)
                tops[r] = larger(tops[r], codes + left.codes[term][row + r]);
        }
        for (int r = 0; r < Rows; ++r) pairs[r].begin(tops[r]);
#pragma GCC unroll 4
        for (Index term = first; term < end; ++term) {
            const Floats values[2]{load_lanes<Floats>(&right.values[term][column]),
                                   load_lanes<Floats>(&right.values[term][column + slab_lanes])};
            for (int r = 0; r < Rows; ++r) pairs[r].add(left.values[term][row + r], values);
        }
        for (int r = 0; r < Rows; ++r) pairs[r].end();
    }
    for (int r = 0; r < Rows; ++r) pairs[r].store(product, row + r, column);
}

inline void multiply_slabs(const SlabProduct& product) {
    for (Index column = 0; column < product.columns; column += 2 * slab_lanes) {
        Index row = 0;
        for (; row + 2 <= product.rows; row += 2) multiply_rows<2>(product, row, column);
        if (row < product.rows) multiply_rows<1>(product, row, column);
    }
}

template <bool AreRounded>
HWY_FLATTEN void prepare_slab(Slab& slab, Index terms) {
    prepare_values<AreRounded>(slab, terms);
}

}  // namespace ganglion::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
