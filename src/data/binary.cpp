#include "data/binary.hpp"

#include <bit>
#include <cmath>

#include "data/file_array.hpp"
#include "job/graph.hpp"

namespace ganglion {
namespace {

/// An IEEE float of fewer than 32 bits.
float from_small_float(std::uint64_t bits, unsigned exponent_bits, unsigned fraction_bits) {
    const int top = (1 << exponent_bits) - 1;
    const int exponent = static_cast<int>(bits >> fraction_bits) & top;
    const int fraction = static_cast<int>(bits) & ((1 << fraction_bits) - 1);
    const int digits = exponent == 0 ? fraction : fraction + (1 << fraction_bits);
    float size = std::ldexp(static_cast<float>(digits),
                            std::max(exponent, 1) - top / 2 - static_cast<int>(fraction_bits));
    // With four bits of exponent there is no infinity, and only the last code is NaN.
    if (exponent == top && exponent_bits == 4 && fraction == 7) size = NAN;
    if (exponent == top && exponent_bits != 4) size = fraction == 0 ? INFINITY : NAN;
    return bits >> (exponent_bits + fraction_bits) != 0 ? -size : size;
}

/// Null unless the rest of the stream is a large array of whole numbers that lie plainly in a file.
SharedArray open_tokens(const Stream& stream, NumberType type, const std::vector<Index>& shape) {
    auto bytes = static_cast<double>(type.bytes);
    for (const Index extent : shape) bytes *= static_cast<double>(extent);
    if (type.floating() || stream.known_bytes() <= held_bytes ||
        bytes != static_cast<double>(stream.known_bytes()))
        return nullptr;
    Array::About about;
    about.remark(stream.name(), "it is read as it is needed");
    const auto size = static_cast<Index>(std::filesystem::file_size(stream.name()));
    return open_in_place(stream.name(), shape, about, stream.name(), size - stream.known_bytes(),
                         type);
}

}  // namespace

std::uint64_t NumberType::bits(const std::uint8_t* from) const {
    std::uint64_t value = 0;
    for (Index i = 0; i < bytes; ++i) value = value << 8U | from[big_endian ? i : bytes - 1 - i];
    return value;
}

KeptType NumberType::kept_type() const {
    if (kind == 'u' && bytes == 1) return KeptType::byte;
    return bytes <= (kind == 'f' ? 4 : 2) ? KeptType::float32 : KeptType::float64;
}

double NumberType::decode(const std::uint8_t* from) const {
    const std::uint64_t raw = bits(from);
    const Index spare = 64 - 8 * bytes;
    if (kind == 'u') return static_cast<double>(raw);
    if (kind == 'i') return static_cast<double>(static_cast<Index>(raw << spare) >> spare);
    if (kind == 'b') return std::bit_cast<float>(static_cast<std::uint32_t>(raw << 16U));
    if (bytes == 1) return kind == '4' ? from_small_float(raw, 4, 3) : from_small_float(raw, 5, 2);
    if (bytes == 2) return from_small_float(raw, 5, 10);
    if (bytes == 4) return std::bit_cast<float>(static_cast<std::uint32_t>(raw));
    return std::bit_cast<double>(raw);
}

SharedArray read_values(Stream& stream, NumberType type, const std::vector<Index>& shape,
                        bool column_major, ReadMode mode) {
    if (SharedArray array =
            mode.tokens && !column_major ? open_tokens(stream, type, shape) : nullptr)
        return array;
    Bytes bytes = stream.take_values(shape, type.bytes);
    if (type.kept_type() == KeptType::byte && !column_major)
        return hold(stream.name(), shape, std::move(bytes));
    ArrayBuilder builder(stream.name(), shape, type.kept_type(), mode);
    for (Index i = 0, count = product(shape); i < count; ++i) {
        const Index place = column_major ? column_major_position(shape, i) : i;
        builder.add(type.decode(&bytes[place * type.bytes]));
    }
    return builder.finish();
}

}  // namespace ganglion
