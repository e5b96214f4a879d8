#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <ganglion/options.hpp>

namespace ganglion {

using Bytes = std::vector<std::uint8_t>;

inline std::string_view chars_of(const Bytes& bytes) {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// Bytes that are read once, in order. Every failure is an InputError that names them.
class Stream {
public:
    /// read(to, count) gives up to that many, and fewer only at the end.
    using Read = std::function<Index(std::uint8_t*, Index)>;

    /// Opens a file, which may be gzipped.
    explicit Stream(const Path& file);
    Stream(std::string name, Index most_bytes, Read read)
        : name_(std::move(name)), most_bytes_(most_bytes), read_(std::move(read)) {}

    const std::string& name() const { return name_; }

    /// Up to `count` bytes. Memory is taken only as they arrive, whatever a header claims.
    Bytes take(Index count);

    /// The number of bytes that are left, or 0 if that is not known, as for a gzipped file.
    Index known_bytes() const { return exact_size_ ? most_bytes_ : 0; }

    /// An upper bound on that number.
    Index most_bytes() const { return most_bytes_; }

    /// Takes all that is left, which by the file's header is an array of values of `each` bytes.
    Bytes take_values(const std::vector<Index>& shape, Index each);

    [[noreturn]] void refuse(const std::string& cause) const;

private:
    std::string name_;
    Index most_bytes_ = 0;  ///< an upper bound on what is left, from the file's size
    bool exact_size_ = false;
    Read read_;
};

/// The highest compression ratio that deflate can reach.
constexpr Index most_compression = 1032;

}  // namespace ganglion
