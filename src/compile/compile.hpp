#pragma once

// Turns a placed graph and a goal into one rank's program.

#include <memory>

#include "program/program.hpp"

namespace ganglion {

/// The program as the layers write it, before any pass.
std::unique_ptr<Program> plain_program(const StepSetting& step);

/// The program that a rank runs. See route_exchanges() for `chunk_floats`.
std::unique_ptr<Program> compile_step(const StepSetting& step,
                                      Index chunk_floats = chunk_bytes / sizeof(float));

/// The same, but each Exchange stays one instruction, so that the program's length does not grow
/// with the ranks. It can be counted, but not run.
std::unique_ptr<Program> compile_outline(const StepSetting& step);

}  // namespace ganglion
