#pragma once

// A checkpoint may be shared, so it stores a job's paths as they were given, and does not show
// where the job lay. To find the data again, it may also store the way from its own folder to the
// one that a relative path starts from. It does so only if that way names at most one folder, as
// "../../jobs" does. Any other relative path is taken from the current folder.

#include <ganglion/job.hpp>

#include "hdf5/input_file.hpp"

namespace ganglion {

/// Collective. Adds those ways to a checkpoint that is about to be written to `folder`.
void store_path_starts(Contents& contents, const Communicator& ranks, const Job& job,
                       const Path& folder);

/// Makes the relative paths of the job that a file stores lead to the job's files.
void resolve_stored_paths(Job& job, const InputFile& file);

}  // namespace ganglion
