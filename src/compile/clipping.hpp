#pragma once

#include "program/builder.hpp"

namespace ganglion {

/// Scales the step's update, so that the norm of all gradients together is at
/// most `limit`. The squares are a tree over each row of a parameter, then one over its rows, and
/// then one over the parameters. `gradients` has this rank's shard of each parameter's.
void add_clipping(ProgramBuilder& program, const Views& gradients, float limit);

}  // namespace ganglion
