#pragma once

// What one bfloat16 instruction of a Hopper or Blackwell tensor core computes for one output. It is
// the definition of every product in bfloat16: see docs/arithmetic.md.

#include <algorithm>
#include <cmath>

#include "backend/bfloat16.hpp"

namespace ganglion {

/// The products that one instruction adds.
constexpr int instruction_terms = 16;

/// The two factors of a term. Both are values that bfloat16 holds exactly.
struct FactorPair {
    float left;
    float right;
};

/// As its bits say, so that a subnormal number has -126, and an infinity or a NaN has 128.
constexpr int exponent_of(float value) {
    const auto field = static_cast<int>(std::bit_cast<std::uint32_t>(value) >> 23U & 0xFFU);
    return (field > 0 ? field : 1) - 127;
}

constexpr double power_of_two(int exponent) {
    return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + 1023) << 52U);
}

/// Rounds towards zero, except that it overflows to infinity. A zero is never negative.
constexpr float cut_to_float32(double exact) {
    const double size = exact < 0 ? -exact : exact;
    if (size >= 0x1p128) return exact < 0 ? -INFINITY : INFINITY;
    const auto nearest = static_cast<float>(exact);
    const bool has_grown = (nearest < 0 ? -nearest : nearest) > size;
    return std::bit_cast<float>(std::bit_cast<std::uint32_t>(nearest) - (has_grown ? 1 : 0)) + 0.0F;
}

/// Adds up to 16 products to `sum`, as one instruction does. term(k) gives each FactorPair.
///
/// A product's exponent is the sum of its factors' exponents. Every term, and `sum`, is cut towards
/// zero `KeptBits` places below the largest exponent of any that is not zero. What remains is added
/// exactly, and is then cut to float32.
template <int KeptBits = 25, class Term>
GANGLION_EVERYWHERE inline float add_by_instruction(float sum, int count, Term term) {
    constexpr int least_exponent = -133;
    constexpr int not_finite = 128;
    int largest = sum != 0 ? exponent_of(sum) : least_exponent;
    float special = exponent_of(sum) == not_finite ? sum : 0;
    for (int k = 0; k < count; ++k) {
        const auto [a, b] = term(k);
        if (exponent_of(a) == not_finite || exponent_of(b) == not_finite) special += a * b;
        if (a != 0 && b != 0) largest = std::max(largest, exponent_of(a) + exponent_of(b));
    }
    if (special != 0) return special == special ? special : std::bit_cast<float>(0x7FFFFFFFU);

    const double scale = power_of_two(KeptBits - largest);
    std::int64_t units = static_cast<std::int32_t>(sum * scale);
    for (int k = 0; k < count; ++k) {
        const auto [a, b] = term(k);
        units += static_cast<std::int32_t>(a * scale * b);
    }
    return cut_to_float32(static_cast<double>(units) * power_of_two(largest - KeptBits));
}

/// Continues a chain of instructions over `count` terms.
template <class Term>
GANGLION_EVERYWHERE inline float add_by_chain(float sum, Index count, Term term) {
    for (Index first = 0; first < count; first += instruction_terms) {
        const auto taken = static_cast<int>(std::min<Index>(count - first, +instruction_terms));
        sum = add_by_instruction(sum, taken, [&](int k) { return term(first + k); });
    }
    return sum;
}

}  // namespace ganglion
