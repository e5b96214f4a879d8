#include "data/binary.hpp"

#include <bit>
#include <cmath>

#include "job/graph.hpp"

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

}  // namespace

std::uint64_t NumberType::bits(const std::uint8_t* from) const {
    std::uint64_t value = 0;
    for (Index i = 0; i < bytes; ++i) value = value << 8U | from[big_endian ? i : bytes - 1 - i];
    return value;
}

Precision NumberType::precision() const {
    if (kind == 'u' && bytes == 1) return Precision::byte;
    return bytes <= (kind == 'f' ? 4 : 2) ? Precision::float32 : Precision::float64;
}

double NumberType::decode(const std::uint8_t* from) const {
    const std::uint64_t raw = bits(from);
    const Index spare = 64 - 8 * bytes;
    if (kind == 'u') return static_cast<double>(raw);
    if (kind == 'i') return static_cast<double>(static_cast<Index>(raw << spare) >> spare);
    if (bytes == 2) return from_half(raw);
    if (bytes == 4) return std::bit_cast<float>(static_cast<std::uint32_t>(raw));
    return std::bit_cast<double>(raw);
}

SharedArray read_values(Stream& stream, NumberType type, const std::vector<Index>& shape,
                        bool column_major, ReadMode mode) {
    Bytes bytes = stream.take_values(shape, type.bytes);
    if (type.precision() == Precision::byte && !column_major)
        return hold(stream.name(), shape, std::move(bytes));
    ArrayBuilder builder(stream.name(), shape, type.precision(), mode);
    for (Index i = 0, count = product(shape); i < count; ++i) {
        const Index place = column_major ? column_major_position(shape, i) : i;
        builder.add(type.decode(&bytes[place * type.bytes]));
    }
    return builder.finish();
}

}  // namespace ganglion
