#pragma once

#include <ganglion/ganglion.hpp>

#include "tests/support/check.hpp"

namespace ganglion::testing {

/// All ranks of the launch, and this rank on its own.
const Context& world();
const Context& alone();

/// A file name that is the same on every rank, in a folder that goes when the tests end.
Path scratch(const std::string& name);

}  // namespace ganglion::testing
