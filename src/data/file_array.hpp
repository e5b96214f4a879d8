#pragma once

// Arrays whose values stay in a file. The kernel's cache then has one copy for all of a node's
// ranks, and keeps no more than there is room for.

#include <bit>

#include <ganglion/communicator.hpp>

#include "data/binary.hpp"
#include "data/files.hpp"

namespace ganglion {

/// Up to this size, each rank simply holds an array in its own memory.
constexpr Index held_bytes = Index{8} << 20;

constexpr bool big_endian_machine = std::endian::native == std::endian::big;

/// An array whose values lie by rows at `offset` in a file, in this machine's byte order. Null if
/// the file cannot be opened.
SharedArray open_in_place(const std::string& name, const std::vector<Index>& shape,
                          const Array::About& about, const Path& file, Index offset,
                          NumberType type);

using ValueSink = std::function<void(std::span<const double>)>;
enum class SpillTo { disk, shared_memory };

/// Writes the values that `produce` gives to its sink into an unnamed temporary file. Null if there
/// is no room for them.
SharedArray spill(const std::string& name, const std::vector<Index>& shape,
                  const Array::About& about, KeptType kept_type, SpillTo where,
                  const std::function<void(const ValueSink&)>& produce);

/// Collective. Only the node's first rank calls `load`, and the others share its values.
Arrays load_once(const Communicator& node, const std::function<Arrays()>& load);

}  // namespace ganglion
