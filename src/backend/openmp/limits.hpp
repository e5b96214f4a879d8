#pragma once

#include <functional>
#include <string>

#include <ganglion/analysis.hpp>

namespace ganglion {

/// Measures what `threads` threads can do at most with the kernels of a SIMD target. Each trial
/// starts with a call of `together`, so that the ranks of a node can share its memory as in a step.
MachineLimits measure_limits(const std::string& simd, int threads,
                             const std::function<void()>& together);

}  // namespace ganglion
