#pragma once

#include <ganglion/options.hpp>

#include "hdf5/entry.hpp"

namespace ganglion {

/// The attribute that Contents::save_rate_group asks for.
constexpr const char* save_rate_name = "save_rate";

/// The disk space that write_file needs, which is a little more than the size of the file.
Index file_bytes(const Contents& contents);

/// Collective. Writes one HDF5 file, in which each tensor has its digest. Each rank writes its own
/// slabs. Afterwards the file is either complete and on the disk, or as it was before. Rank 0 calls
/// any `last_check` just before the file gets its name, and may throw to prevent that.
void write_file(const Communicator& ranks, const Path& file, const Contents& contents,
                const std::function<void()>& last_check = {});

}  // namespace ganglion
