#pragma once

// Constants of docs/arithmetic.md.

#include <ganglion/shape.hpp>

namespace ganglion {

/// Raised whenever the order of a sum, a random stream or an elementary function changes.
constexpr Index arithmetic_version = 1;

/// The leaf length of a sum over a neuron's inputs, unless its layer sets `input_grain`.
constexpr Index input_leaf = 256;

}  // namespace ganglion
