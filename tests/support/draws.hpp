#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include <ganglion/shape.hpp>

namespace ganglion::testing {

/// Seeded, and the same with every standard library.
class Draws {
public:
    explicit Draws(std::uint64_t seed) : engine_(seed) {}

    Index between(Index least, Index most) {
        return least + static_cast<Index>(engine_() % static_cast<std::uint64_t>(most - least + 1));
    }

    /// In [-1, 1), with every bit of the type in use, so that the order of a sum shows.
    template <class Real = float>
    std::vector<Real> reals(Index count) {
        std::vector<Real> values(count);
        for (Real& value : values)
            value = static_cast<Real>(static_cast<double>(engine_() >> 11U) * 0x1p-52 - 1);
        return values;
    }

private:
    std::mt19937_64 engine_;
};

}  // namespace ganglion::testing
