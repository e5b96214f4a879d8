#pragma once

#include "backend/backend.hpp"

namespace ganglion {

/// A SIMD kernel may read, and then ignore, this many floats past the end of a host buffer.
constexpr Index host_slack = 64;

/// Allocates `count` zeros, aligned to a cache line. A large buffer is put on huge pages.
Buffer allocate_host(Index count);

}  // namespace ganglion
