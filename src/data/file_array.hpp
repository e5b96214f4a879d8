#pragma once

// Arrays whose values stay in a file. The kernel's cache then has one copy for all of a node's
// ranks, and keeps no more than there is room for.

#include <ganglion/communicator.hpp>

#include "data/binary.hpp"
#include "data/files.hpp"

namespace ganglion {

class StoredTensor;

/// Up to this size, an array is simply held by each rank.
constexpr Index held_bytes = Index{8} << 20;

/// Streams a large dataset, from where it lies or, if it is chunked, from an unpacked copy.
SharedArray read_hdf5(const StoredTensor& tensor, const std::vector<std::string>& classes);

/// Collective. Only the node's first rank calls `load`, and the others are lent its values.
Arrays load_once(const Communicator& node, const std::function<Arrays()>& load);

}  // namespace ganglion
