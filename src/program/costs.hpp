#pragma once

// What a program's instructions cost, and how much memory it needs.

#include "program/program.hpp"

namespace ganglion {

struct Work {
    double multiply_adds = 0;
    double leaves = 0;  ///< each of which is then added to a tree
    double bytes = 0;   ///< to and from memory
    // The same traffic, in two parts.
    double bytes_only_read = 0;
    double bytes_written = 0;  ///< whether or not they are read first
};

/// The work of a task or a HostCall. Any other instruction has none.
Work work_of(const Program& program, const Instruction& instruction);

/// What a rank allocates for a program that has its buffers: those, the parameters, the
/// optimiser's state and the program itself. The buffers of exchanges that are not yet routed are
/// estimated.
double program_bytes(const Program& program);

}  // namespace ganglion
