#pragma once

#include <cstring>

#include <ganglion/communicator.hpp>

namespace ganglion {

/// Collective. Each value is set by one rank at most, and has all bits zero on the others.
/// Afterwards every rank has all of the values, bit for bit.
template <class Value>
void merge_disjoint(const Communicator& ranks, std::vector<Value>& values) {
    if (ranks.size() == 1) return;
    constexpr std::size_t piece_bytes = 1 << 22;
    const std::span<std::byte> bytes = std::as_writable_bytes(std::span(values));
    for (std::size_t done = 0; done < bytes.size(); done += piece_bytes) {
        const std::size_t size = std::min(piece_bytes, bytes.size() - done);
        std::vector<std::uint64_t> words((size + 7) / 8);
        std::memcpy(words.data(), &bytes[done], size);
        ranks.sum(words);
        std::memcpy(&bytes[done], words.data(), size);
    }
}

}  // namespace ganglion
