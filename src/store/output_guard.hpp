#pragma once

// The one check that comes before writing any file whose name a user chose.

#include <vector>

#include <ganglion/options.hpp>

namespace ganglion {

/// What is about to be written. A checkpoint and predictions may each replace an earlier file of
/// their own kind.
enum class OutputKind { checkpoint, predictions, text };

/// Throws an InputError if writing `output` would replace one of `inputs`, a run's file, or an HDF5
/// file of another kind, by any path or link. An input may be given as "FILE:/DATASET".
void guard_output(const Path& output, OutputKind kind, const std::vector<Path>& inputs);

/// Throws an InputError if a run in `folder` would need the name of one of `inputs`.
void guard_run_folder(const Path& folder, const std::vector<Path>& inputs);

}  // namespace ganglion
