#pragma once

#include <ganglion/analysis.hpp>

namespace ganglion {

/// A sentence that states the tolerance of compare_fast.
std::string fast_tolerance();

/// Compares two traces of one step from the same weights: an exact one, and one that was computed
/// with `math = "fast"`.
Comparison compare_fast(const Path& exact, const Path& fast);

}  // namespace ganglion
