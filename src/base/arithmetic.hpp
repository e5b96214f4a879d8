#pragma once

// Constants of docs/arithmetic.md.

#include <algorithm>
#include <vector>

#include <ganglion/model.hpp>

namespace ganglion {

/// Each precision has a number of its own. It takes an unused one whenever the order of a sum, a
/// point of rounding, a random stream or an elementary function changes.
constexpr Index arithmetic_version(Precision precision) {
    return precision == Precision::float32 ? 1 : 2;
}

/// The leaf length of a sum over a neuron's inputs, unless its layer sets `input_grain`.
constexpr Index input_leaf = 256;

/// In bfloat16, the end of a leaf costs as much as many terms. So by default a product has at most
/// this many leaves, and only one if ranks do not split its sum.
constexpr Index most_long_leaves = 8;

/// The length of such leaves for a sum of `terms`. It is a whole number of a tensor core's
/// instructions, and in a large sum of a GPU kernel's steps.
constexpr Index long_leaf(Index terms, Index leaves = most_long_leaves) {
    return round_up(divide_up(terms, leaves), terms < 64 * leaves ? 16 : 64);
}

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
