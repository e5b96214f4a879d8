// IDX: two zero bytes, a type, the number of extents, the extents, and the values; all big-endian.

#include <optional>

#include "data/binary.hpp"

namespace ganglion {
namespace {

std::optional<NumberType> idx_type(std::uint8_t code) {
    switch (code) {
        case 8: return {{'u', 1, true}};
        case 9: return {{'i', 1, true}};
        case 11: return {{'i', 2, true}};
        case 12: return {{'i', 4, true}};
        case 13: return {{'f', 4, true}};
        case 14: return {{'f', 8, true}};
        default: return {};
    }
}

}  // namespace

bool is_idx(const Bytes& start) {
    return start.size() >= 4 && start[0] == 0 && start[1] == 0 && idx_type(start[2]);
}

SharedArray read_idx(Stream& stream, ReadMode mode) {
    const Bytes magic = stream.take(4);
    if (!is_idx(magic)) stream.refuse("is not an IDX file");
    const Bytes header = stream.take(Index{4} * magic[3]);
    if (std::ssize(header) < Index{4} * magic[3]) stream.refuse("is truncated inside its header");
    std::vector<Index> shape;
    for (std::size_t at = 0; at < header.size(); at += 4)
        shape.push_back(static_cast<Index>(NumberType{'u', 4, true}.bits(&header[at])));
    return read_values(stream, idx_type(magic[2]).value(), shape, false, mode);
}

}  // namespace ganglion
