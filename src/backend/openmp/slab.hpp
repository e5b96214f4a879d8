#pragma once

// The pieces in which a CPU multiplies bfloat16 values.

#include "backend/tensor_core.hpp"

namespace ganglion {

/// A piece of one factor, as [term][line]. Two of them and their sums fit the L1 cache.
struct alignas(64) Slab {
    static constexpr Index lines = 32;
    static constexpr Index terms = 64;

    /// Added to the exponent of a value that is not zero. A sum of two codes then tells whether
    /// either factor was zero.
    static constexpr std::int16_t code_bias = 1024;
    static constexpr std::int16_t code_of_special = 8192;

    float values[terms][lines];
    /// The biased exponents of the values, 0 for a zero, or `code_of_special` if one is not finite.
    std::int16_t codes[terms][lines];
};

/// The sums of the products of two slabs, as [line of the left][line of the right].
struct alignas(64) SlabSums {
    float at[Slab::lines][Slab::lines];
};

/// Rounds the values of a slab's first terms to bfloat16, unless they `AreRounded`, and finds their
/// codes. It works on 16 bits, of which a vector has twice as many.
template <bool AreRounded>
inline void prepare_values(Slab& slab, Index terms) {
    for (Index term = 0; term < terms; ++term) {
        for (Index line = 0; line < Slab::lines; ++line) {
            float& value = slab.values[term][line];
            if (!AreRounded) value = Bfloat16::nearest(value);
            const auto size =
                static_cast<std::int16_t>(std::bit_cast<std::uint32_t>(value) << 1U >> 17U);
            const auto field = static_cast<std::int16_t>(size >> 7);
            const auto code = static_cast<std::int16_t>(std::max<std::int16_t>(field, 1) +
                                                        (Slab::code_bias - 127));
            slab.codes[term][line] = size == 0      ? std::int16_t{0}
                                     : field == 255 ? Slab::code_of_special
                                                    : code;
        }
    }
}

/// Continues a chain of instructions for each of some rows and columns of `sums`. It may change the
/// other sums too.
struct SlabProduct {
    const Slab* left;
    const Slab* right;
    Index rows;
    Index columns;
    Index terms;
    SlabSums* sums;

    /// The plain arithmetic, for one sum.
    float continued(Index row, Index column) const {
        return add_by_chain(sums->at[row][column], terms, [&](Index term) {
            return FactorPair{left->values[term][row], right->values[term][column]};
        });
    }
};

}  // namespace ganglion
