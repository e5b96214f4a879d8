#pragma once

#include <ganglion/analysis.hpp>

namespace ganglion {

/// The rule of compare_fast, in words.
std::string fast_tolerance();

/// Compares an exact trace with one of the same step, from the same weights, under `math = "fast"`.
Comparison compare_fast(const Path& exact, const Path& fast);

}  // namespace ganglion
