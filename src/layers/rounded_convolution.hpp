#pragma once

// A convolution's three tasks in bfloat16, where each becomes one or more RoundedProducts. Their
// terms go by the position in the kernel and then by channel, which is how images lie in memory.

#include "program/builder.hpp"

namespace ganglion {

void add_rounded(ProgramBuilder& program, const ConvForward& task);
void add_rounded(ProgramBuilder& program, const ConvInputGradient& task);
/// Its sums have no row for the bias.
void add_rounded(ProgramBuilder& program, const ConvWeightGradient& task);

}  // namespace ganglion
