#include "data/stream.hpp"

#include <zlib.h>

#include <memory>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"
#include "data/array.hpp"

namespace ganglion {

Stream::Stream(const Path& file) : name_(file.string()) {
    const std::shared_ptr<gzFile_s> opened(gzopen(file.c_str(), "rb"), gzclose);
    if (!opened) refuse("cannot be read: " + system_error_text());
    gzbuffer(opened.get(), 1U << 18U);
    std::error_code unknown;
    const auto size = static_cast<Index>(std::filesystem::file_size(file, unknown));
    exact_size_ = !unknown && gzdirect(opened.get()) != 0;
    most_bytes_ = unknown ? Index{1} << 62 : size * (exact_size_ ? 1 : most_compression);
    read_ = [opened, name = name_](std::uint8_t* to, Index count) {
        const int got = gzread(opened.get(), to, static_cast<unsigned>(count));
        int status = Z_OK;
        gzerror(opened.get(), &status);
        if (status == Z_BUF_ERROR)
            throw InputError(name + " is truncated: its gzip stream ends early");
        if (got < 0) throw InputError(name + " is damaged: its gzip stream cannot be unpacked");
        return Index{got};
    };
}

Bytes Stream::take(Index count) {
    constexpr Index piece = 1 << 20;
    Bytes bytes;
    for (Index done = 0; done < count;) {
        const Index wanted = std::min(count - done, piece);
        if (static_cast<std::size_t>(done + wanted) > bytes.capacity()) {
            const Index room = std::min(count, done + std::max(done, known_bytes() + piece));
            require_memory_to_read(name_, static_cast<double>(room));
            bytes.reserve(room);
        }
        bytes.resize(done + wanted);
        const Index got = read_(&bytes[done], wanted);
        bytes.resize(done += got);
        most_bytes_ -= got;
        if (got < wanted) break;
    }
    return bytes;
}

Bytes Stream::take_values(const std::vector<Index>& shape, Index each) {
    auto claimed = static_cast<double>(each);
    for (const Index extent : shape) claimed *= static_cast<double>(extent);
    const auto truncated = [&](Index held) {
        const Index rows = shape.empty() ? 1 : shape[0];
        refuse(fmt::format(
            "is truncated: the file is shorter than its header says. The header says {}, and it "
            "holds {}{}",
            counted(rows, "sample"), held == most_bytes_ && !exact_size_ ? "at most " : "",
            std::floor(static_cast<double>(held) * static_cast<double>(rows) / claimed)));
    };
    if (claimed > static_cast<double>(most_bytes_)) truncated(most_bytes_);
    const Index count = each * checked_size(name_, shape, each == 1 ? 1 : each + 4);
    Bytes bytes = take(count);
    if (std::ssize(bytes) < count) truncated(std::ssize(bytes));
    if (!take(1).empty()) refuse("is longer than its header says");
    return bytes;
}

void Stream::refuse(const std::string& cause) const { throw InputError(name_ + " " + cause); }

}  // namespace ganglion
