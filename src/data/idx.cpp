// IDX: two zero bytes, a type, the number of extents, the extents, and the values; all big-endian.

#include <zlib.h>

#include <bit>

#include <fmt/core.h>
#include <ganglion/error.hpp>

#include "data/array.hpp"
#include "model/text.hpp"

namespace ganglion {
namespace {

/// A file that may be gzipped.
class Stream {
public:
    explicit Stream(const Path& file) : name_(file.string()), file_(gzopen(file.c_str(), "rb")) {
        if (!file_) refuse("cannot be read: " + system_error_text());
        gzbuffer(file_.get(), 1U << 18U);
    }

    /// Up to `count` bytes. Memory is touched only as they arrive, whatever a header claims.
    std::vector<std::uint8_t> take(Index count) {
        std::vector<std::uint8_t> bytes;
        bytes.reserve(count);
        while (std::ssize(bytes) < count) {
            const Index done = std::ssize(bytes);
            const auto piece = static_cast<int>(std::min<Index>(count - done, 1 << 22));
            bytes.resize(done + piece);
            const int got = gzread(file_.get(), &bytes[done], piece);
            int status = Z_OK;
            gzerror(file_.get(), &status);
            if (status == Z_BUF_ERROR) refuse("is truncated: its gzip stream ends early");
            if (got < 0) refuse("is damaged: its gzip stream cannot be unpacked");
            bytes.resize(done + got);
            if (got < piece) break;
        }
        return bytes;
    }

    [[noreturn]] void refuse(const std::string& cause) const {
        throw InputError(name_ + " " + cause);
    }

private:
    struct Close {
        void operator()(gzFile file) const { gzclose(file); }
    };

    std::string name_;
    std::unique_ptr<gzFile_s, Close> file_;
};

std::uint64_t big_endian(const std::uint8_t* bytes, Index count) {
    std::uint64_t value = 0;
    for (Index i = 0; i < count; ++i) value = value << 8U | bytes[i];
    return value;
}

enum Type : std::uint8_t {
    uint8 = 8,
    int8 = 9,
    int16 = 11,
    int32 = 12,
    float32 = 13,
    float64 = 14
};

/// 0 for a code that is no type.
Index bytes_in(std::uint8_t type) {
    if (type == uint8 || type == int8) return 1;
    if (type == int32 || type == float32) return 4;
    if (type == int16) return 2;
    return type == float64 ? 8 : 0;
}

float decode(std::uint8_t type, std::uint64_t bits) {
    if (type == int8) return static_cast<std::int8_t>(bits);
    if (type == int16) return static_cast<std::int16_t>(bits);
    if (type == int32) return static_cast<float>(static_cast<std::int32_t>(bits));
    if (type == float32) return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
    return static_cast<float>(std::bit_cast<double>(bits));
}

}  // namespace

SharedArray read_idx(const Path& file) {
    Stream stream(file);
    const auto magic = stream.take(4);
    if (magic.empty()) stream.refuse("is empty");
    if (magic.size() < 4 || magic[0] != 0 || magic[1] != 0 || bytes_in(magic[2]) == 0)
        stream.refuse("is neither an HDF5 file nor an IDX file");
    const auto header = stream.take(Index{4} * magic[3]);
    if (std::ssize(header) < Index{4} * magic[3]) stream.refuse("is truncated inside its header");
    std::vector<Index> shape;
    for (std::size_t at = 0; at < header.size(); at += 4)
        shape.push_back(static_cast<Index>(big_endian(&header[at], 4)));

    const Index each = bytes_in(magic[2]);
    const Index count = checked_size(file.string(), shape, magic[2] == uint8 ? 1 : each + 4);
    std::vector<std::uint8_t> bytes = stream.take(count * each);
    if (std::ssize(bytes) < count * each) {
        stream.refuse(fmt::format("is truncated: its header says {} samples, and it holds {}",
                                  shape[0], std::ssize(bytes) / (count / shape[0] * each)));
    }
    if (!stream.take(1).empty()) stream.refuse("is longer than its header says");
    if (magic[2] == uint8) return hold(file.string(), shape, std::move(bytes));
    std::vector<float> values(count);
    for (Index i = 0; i < count; ++i)
        values[i] = decode(magic[2], big_endian(&bytes[i * each], each));
    return hold(file.string(), shape, std::move(values));
}

}  // namespace ganglion
