#pragma once

// Counter-based random numbers. Each depends only on its seed, purpose and position, never on which
// rank draws it or when.

#include <array>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <vector>

#include <ganglion/math.hpp>
#include <ganglion/shape.hpp>

#include "backend/everywhere.hpp"

namespace ganglion {

/// Changing these values would change the results of every job.
enum class Purpose : std::uint8_t {
    weight = 1,
    bias = 2,
    dropout = 3,
    shuffle = 4,
    synthetic_input = 5,
    synthetic_target = 6,
    test_rows = 7,
    augment = 8,
    sampling = 9
};

/// Philox4x32-10, keyed by the seed. The counter holds the purpose, a layer and three indices. It
/// is implemented here so that users without root need not install the Random123 library.
class RandomStream {
public:
    RandomStream(std::uint64_t seed, Purpose purpose, Index layer = 0)
        : key_{low(seed), low(seed >> 32U)},
          label_(low(layer) << 8U | static_cast<std::uint32_t>(purpose)) {}

    GANGLION_EVERYWHERE std::array<std::uint32_t, 4> block(Index first, Index second,
                                                           Index third = 0) const {
        std::array bits{low(first), low(second), low(third), label_};
        for (std::uint32_t round = 0; round < 10; ++round) {
            const std::uint64_t a = std::uint64_t{0xD2511F53} * bits[0];
            const std::uint64_t b = std::uint64_t{0xCD9E8D57} * bits[2];
            bits = {low(b >> 32U) ^ bits[1] ^ (key_[0] + round * 0x9E3779B9U), low(b),
                    low(a >> 32U) ^ bits[3] ^ (key_[1] + round * 0xBB67AE85U), low(a)};
        }
        return bits;
    }

    /// Returns an integer in [0, bound). The bias is below 2^-33 if the bound fits in 31 bits.
    Index below(Index bound, Index first, Index second) const {
        const auto bits = block(first, second);
        return static_cast<Index>((std::uint64_t{bits[0]} << 32U | bits[1]) %
                                  static_cast<std::uint64_t>(bound));
    }

    /// The numbers below `count`, shuffled by Fisher and Yates' method.
    std::vector<Index> permutation(Index count, Index round) const {
        std::vector<Index> order(count);
        std::iota(order.begin(), order.end(), 0);
        for (Index i = count - 1; i > 0; --i) std::swap(order[i], order[below(i + 1, i, round)]);
        return order;
    }

    /// out[i] is element columns.begin + i of a row of values uniform in (-bound, bound).
    void uniform(Index row, Range columns, float bound, float* out) const {
        for (Index column = columns.begin; column < columns.end;) {
            const auto bits = block(column / 4, row);
            for (Index lane = column % 4; lane < 4 && column < columns.end; ++lane, ++column) {
                const std::int32_t odd =
                    static_cast<std::int32_t>(bits[lane] >> 7U | 1U) - (1 << 24);
                *out++ = static_cast<float>(odd) * 0x1p-24F * bound;
            }
        }
    }

    /// Like uniform(), for normal values with mean 0. Each pair comes from Box and Muller's method.
    void normal(Index row, Range columns, float deviation, float* out) const {
        for (Index column = columns.begin; column < columns.end;) {
            const auto bits = block(column / 2, row);
            const double radius = deviation * std::sqrt(-2 * math::log((bits[0] + 0.5) * 0x1p-32));
            const double turns = (bits[1] + 0.5) * 0x1p-32 - 0.5;
            const std::array pair{math::detail::rough_cosine_of_turns(turns),
                                  math::detail::rough_sine_of_turns(turns)};
            for (Index lane = column % 2; lane < 2 && column < columns.end; ++lane, ++column)
                *out++ = static_cast<float>(radius * pair[lane]);
        }
    }

private:
    static constexpr std::uint32_t low(std::uint64_t value) {
        return static_cast<std::uint32_t>(value);
    }

    std::array<std::uint32_t, 2> key_;
    std::uint32_t label_;
};

}  // namespace ganglion
