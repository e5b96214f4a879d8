#include "data/binary.hpp"

#include <bit>
#include <cmath>

#include "job/resolve.hpp"

namespace ganglion {
namespace {

float from_half(std::uint64_t bits) {
    const auto exponent = static_cast<int>(bits >> 10U & 31U);
    const auto fraction = static_cast<float>(bits & 1023U);
    const float size = exponent == 31  ? NAN
                       : exponent == 0 ? fraction * 0x1p-24F
                                       : std::ldexp(1024 + fraction, exponent - 25);
    return bits >> 15U != 0 ? -size : size;
}

/// value_at(place in the file), for each value in the order of rows.
template <class Value, class ValueAt>
std::vector<Value> in_row_order(const std::vector<Index>& shape, bool by_columns,
                                ValueAt value_at) {
    std::vector<Value> values(product(shape));
    for (Index i = 0; i < std::ssize(values); ++i) {
        Index place = by_columns ? 0 : i;
        Index rest = i;
        for (std::size_t axis = shape.size(); by_columns && axis-- > 0; rest /= shape[axis])
            place = place * shape[axis] + rest % shape[axis];
        values[i] = value_at(place);
    }
    return values;
}

}  // namespace

std::uint64_t NumberType::bits(const std::uint8_t* from) const {
    std::uint64_t value = 0;
    for (Index i = 0; i < bytes; ++i) value = value << 8U | from[big_endian ? i : bytes - 1 - i];
    return value;
}

float NumberType::decode(const std::uint8_t* from) const {
    const std::uint64_t raw = bits(from);
    const Index spare = 64 - 8 * bytes;
    if (kind == 'u') return static_cast<float>(raw);
    if (kind == 'i') return static_cast<float>(static_cast<Index>(raw << spare) >> spare);
    if (bytes == 2) return from_half(raw);
    if (bytes == 4) return std::bit_cast<float>(static_cast<std::uint32_t>(raw));
    return narrowed(std::bit_cast<double>(raw));
}

SharedArray read_values(Stream& stream, NumberType type, const std::vector<Index>& shape,
                        bool by_columns) {
    Bytes bytes = stream.take_values(shape, type.bytes);
    if (type.kind != 'u' || type.bytes > 1) {
        return hold(stream.name(), shape, in_row_order<float>(shape, by_columns, [&](Index place) {
                        return type.decode(&bytes[place * type.bytes]);
                    }));
    }
    if (by_columns)
        bytes = in_row_order<std::uint8_t>(shape, true, [&](Index place) { return bytes[place]; });
    return hold(stream.name(), shape, std::move(bytes));
}

}  // namespace ganglion
