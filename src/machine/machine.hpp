#pragma once

// The limits that the operating system sets on this process. A limit that is not set is infinite.
// `root` is the folder that holds proc/ and sys/; only tests give another.

#include <ganglion/options.hpp>

namespace ganglion {

/// How many cores' worth of time the control groups allow. A container may show every core of its
/// host and yet have the time of only a few.
double core_quota(const Path& root = "/");

/// The bytes that the processes of this job may still take between them, given the node's free
/// memory and the control groups.
double free_node_memory(const Path& root = "/");

/// The bytes that this process may still map under `ulimit -v` and `ulimit -d`.
double free_address_space();

/// The bytes that this process may still take: the smaller of the two above.
double available_memory();

/// The address space that each further OpenMP thread takes for its stack.
double thread_stack_bytes();

/// The most memory that this process has held, in bytes.
Index peak_memory();

/// This node's name: Slurm's for it, if there is one, and otherwise the system's.
std::string host_name();

}  // namespace ganglion
