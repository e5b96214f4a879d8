#pragma once

#include <ganglion/options.hpp>

#include "hdf5/entry.hpp"

namespace ganglion {

/// Collective. Writes one HDF5 file, each rank its own slabs, and each tensor with its digest.
/// Afterwards the file is either whole and on disk, or as it was before.
void write_file(const Communicator& ranks, const Path& file, const Contents& contents);

}  // namespace ganglion
