#pragma once

#include <sys/types.h>

#include <bitset>

namespace ganglion {

/// Some of a node's physical cores. Every process on the node numbers them alike.
using Cores = std::bitset<4096>;

/// The cores that a process may run on; 0 means the calling thread. The hardware threads of one
/// core count once, because they share its multiply-add units. The set is never empty.
Cores allowed_cores(pid_t process);

}  // namespace ganglion
