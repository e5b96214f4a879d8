#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include <boost/test/unit_test.hpp>
#include <ganglion/error.hpp>

#include "tests/support/draws.hpp"

namespace ganglion::testing {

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
