#pragma once

// Constants of docs/arithmetic.md.

#include <algorithm>
#include <vector>

#include <ganglion/shape.hpp>

namespace ganglion {

/// Raised whenever the order of a sum, a random stream or an elementary function changes.
constexpr Index arithmetic_version = 1;

/// The leaf length of a sum over a neuron's inputs, unless its layer sets `input_grain`.
constexpr Index input_leaf = 256;

/// In ascending order.
inline std::vector<Index> divisors(Index number) {
    std::vector<Index> list;
    for (Index small = 1; small * small <= number; ++small) {
        if (number % small != 0) continue;
        list.push_back(small);
        if (small * small < number) list.push_back(number / small);
    }
    std::sort(list.begin(), list.end());
    return list;
}

}  // namespace ganglion
