#pragma once

#include "runtime/engine.hpp"

namespace ganglion {

/// Collective. Prints which rank owns what. Warns about idle ranks and wasted cores, with a fix.
void say_ownership(const Engine& engine);

}  // namespace ganglion
