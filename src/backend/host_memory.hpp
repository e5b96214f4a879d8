#pragma once

#include "backend/backend.hpp"

namespace ganglion {

/// A SIMD kernel may read, and then ignore, this many floats past the end of a host buffer.
constexpr Index host_slack = 64;

/// Zeros, aligned to a cache line; on huge pages if there are enough of them.
Buffer allocate_host(Index count);

}  // namespace ganglion
