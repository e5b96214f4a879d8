#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include <boost/test/unit_test.hpp>
#include <ganglion/error.hpp>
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

/// Equal bit for bit. A NaN on either side fails.
template <class Values>
boost::test_tools::predicate_result same_bits(const Values& a, const Values& b) {
    boost::test_tools::predicate_result result(a.size() == b.size());
    if (!result) result.message() << "sizes " << a.size() << " and " << b.size();
    for (std::size_t i = 0; result && i < a.size(); ++i) {
        if (a[i] == b[i] && std::signbit(a[i]) == std::signbit(b[i])) continue;
        result = false;
        result.message() << "element " << i << ": " << a[i] << " and " << b[i] << ", apart by "
                         << a[i] - b[i];
    }
    return result;
}

/// Whether `action` throws a `Failure` whose message holds `words`.
template <class Failure = InputError, class Action>
boost::test_tools::predicate_result fails_with(Action action, const std::string& words) {
    boost::test_tools::predicate_result result(false);
    try {
        action();
        result.message() << "no error; expected \"" << words << '"';
    } catch (const Failure& error) {
        result = std::string(error.what()).find(words) != std::string::npos;
        result.message() << '"' << error.what() << "\" should hold \"" << words << '"';
    }
    return result;
}

}  // namespace ganglion::testing
