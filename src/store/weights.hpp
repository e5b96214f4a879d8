#pragma once

// Reads parameters from HDF5 files.

#include "hdf5/input_file.hpp"
#include "partition/ghost_windows.hpp"
#include "runtime/parameters.hpp"

namespace ganglion {

/// Collective. A digest of a file's tensors under /layers, by which it is recognised wherever it
/// lies. There is none if the file cannot be read.
std::optional<Digest> weights_digest(const Communicator& ranks, const Path& file);

/// [blocks][widest window]: the global index of each input, padded with -1.
std::vector<Index> window_table(const GhostWindows& windows);
std::vector<Index> block_starts(const GhostWindows& windows);

/// Throws unless the file stores all the numbers of a tensor of this path and shape.
StoredTensor shaped_tensor(const InputFile& file, const std::string& path,
                           const std::vector<Index>& shape);

/// Reads this rank's rows of the values, or else of a shard.
void read_rows(const StoredTensor& tensor, const Parameter& parameter,
               std::optional<float*> shard = {});

}  // namespace ganglion
