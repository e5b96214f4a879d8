#pragma once

#include "backend/task.hpp"
#include "spot_check/probe.hpp"

namespace ganglion {

/// A value that a task is to leave in an array.
struct Spot {
    StoredIn array;
    Index offset;
    float expected;
};

/// Chooses a few outputs of a product of a dense layer or a convolution by the `key`, and computes
/// them in the reference arithmetic, with any activation function or update that is fused in. Other
/// tasks have none. It reads the operands, so call it before the task runs.
std::vector<Spot> spots_of(const Task& task, BackendKind backend, std::uint64_t key, Probe& read);

}  // namespace ganglion
