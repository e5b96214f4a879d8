#pragma once

#include "runtime/engine.hpp"

namespace ganglion {

/// Collective. Says who owns what, and warns, with the fix, about idle ranks and wasted cores.
void say_ownership(const Engine& engine);

}  // namespace ganglion
