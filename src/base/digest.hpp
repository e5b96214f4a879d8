#pragma once

// A tensor's digest is the wrapping sum of a hash of each element's global index and bits, so
// that ranks can compute it in parts.

#include <bit>
#include <cstdint>
#include <span>
#include <string>

#include <ganglion/shape.hpp>

namespace ganglion {

using Digest = std::uint64_t;

/// SplitMix64's output function. It is one to one in `bits`, so any change to one element shows.
constexpr Digest element_hash(Index index, std::uint64_t bits) {
    std::uint64_t z = (static_cast<std::uint64_t>(index) + 1) * 0x9E3779B97F4A7C15U + bits;
    z = (z ^ (z >> 30U)) * 0xBF58476D1CE4E5B9U;
    z = (z ^ (z >> 27U)) * 0x94D049BB133111EBU;
    return z ^ (z >> 31U);
}

// Every NaN counts as one value, since machines differ in the payloads that they make.
constexpr std::uint64_t bits_of(float value) {
    return value != value ? 0x7FC00000U : std::bit_cast<std::uint32_t>(value);
}
constexpr std::uint64_t bits_of(double value) {
    return value != value ? 0x7FF8000000000000U : std::bit_cast<std::uint64_t>(value);
}
constexpr std::uint64_t bits_of(Index value) { return static_cast<std::uint64_t>(value); }
constexpr std::uint64_t bits_of(char value) { return static_cast<unsigned char>(value); }
constexpr std::uint64_t bits_of(Digest value) { return value; }

/// The digest of consecutive elements, of which the first has the global index `first`.
template <class Value>
Digest digest_of(std::span<const Value> values, Index first = 0) {
    Digest sum = 0;
    for (const Value value : values) sum += element_hash(first++, bits_of(value));
    return sum;
}

/// Writes a digest as sixteen hexadecimal digits.
std::string format_digest(Digest digest);

}  // namespace ganglion
