#pragma once

// Each pass rewrites a program, and none changes a bit of its results. They are listed in the order
// in which they run. A program can be run only after overlap_messages(), widen_operands(),
// route_exchanges() and assign_buffers(). The others save time or memory.

#include "program/program.hpp"

namespace ganglion {

/// Gives the backward pass of each Recomputation its own copy of their forward pass, so that the
/// first copy's tensors need not be kept.
void recompute(Program& program);

/// Removes the instructions whose results nobody reads, and those that have nothing to write. It
/// keeps all messages, since only their receiver could know that they are not needed.
void drop_unread(Program& program);

/// For a CPU, whose convolutions never read padding: takes the padding out of their images. They
/// read the original itself where its copy would need no message.
void drop_padding(Program& program);

/// Moves work that does not depend on messages between their start and their finish.
void overlap_messages(Program& program);

/// Lets a kernel do the work of a later instruction, where that saves a pass over memory or a
/// launch.
void fuse(Program& program);

/// Lets a copy's readers use the original, if they cannot tell the difference. A sum, a product, a
/// norm's gradient or the loss's gradient overwrites an input that nothing reads later.
void drop_copies(Program& program);

/// Where a kernel cannot take an operand in bfloat16, gives it a copy in float32, and rounds what
/// it writes there. Such an operand must have no gaps.
void widen_operands(Program& program);

/// For a CPU: joins a task, and the element-wise tasks and channel sums that read its output, into
/// one Chain.
void chain_tasks(Program& program);

/// For a CPU: has a rank make its band of an image inside the tensor that also gets the ghost rows,
/// so that their exchange copies nothing.
void embed_bands(Program& program);

/// For a GPU: turns the loads into one block, which the host fills and uploads before the step.
void hoist_loads(Program& program);

/// Replaces each Exchange by this rank's messages, copies and sums. A large sum goes in waves, each
/// of which brings a rank about `chunk_floats`.
void route_exchanges(Program& program, Index chunk_floats);

/// Finds each tensor's lifetime, and lets those whose lifetimes do not overlap share a buffer.
void assign_buffers(Program& program);

}  // namespace ganglion
