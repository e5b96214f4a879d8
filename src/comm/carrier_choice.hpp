#pragma once

// How the ranks agree on what carries the messages between their GPUs.

#include <set>

#include <ganglion/context.hpp>

#include "backend/backend.hpp"
#include "backend/carrier.hpp"

namespace ganglion {

/// The ranks of the launch that one rank's programs send to, and those that they receive from.
struct Partners {
    std::set<int> receivers;
    std::set<int> senders;
};

/// Collective. Opens the carrier that is `wanted`, after each pair of partners has exchanged a
/// known pattern through it. If that fails on any rank, all ranks throw, or with `automatic` they
/// all take MPI in place of NCCL, and the user is told why.
std::unique_ptr<Carrier> choose_gpu_carrier(const Context& context, Backend& backend,
                                            GpuMessages wanted, const Partners& partners);

}  // namespace ganglion
