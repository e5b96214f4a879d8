#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include <ganglion/error.hpp>
#include <ganglion/options.hpp>

#include "base/text.hpp"

namespace ganglion {

/// An open file or folder. Every failure is a RunError that names it.
class Descriptor {
public:
    Descriptor(Path path, int flags)
        : path_(std::move(path)), number_(open(path_.c_str(), flags | O_CLOEXEC, 0666)) {
        check(number_ >= 0);
    }
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;
    ~Descriptor() { close(number_); }

    int number() const { return number_; }

    void reserve(Index bytes) const {
        do {
            errno = posix_fallocate(number_, 0, bytes);
        } while (errno == EINTR);
        check(errno == 0 || errno == EOPNOTSUPP || errno == EINVAL);
    }

    void append(std::string_view text) const {
        while (!text.empty()) {
            const ssize_t done = write(number_, text.data(), text.size());
            check(done >= 0 || errno == EINTR);
            text.remove_prefix(std::max<ssize_t>(done, 0));
        }
    }

    /// Starts writing to the disk what is only in memory so far, and does not wait.
    void start_sync() const {
#ifdef SYNC_FILE_RANGE_WRITE
        sync_file_range(number_, 0, 0, SYNC_FILE_RANGE_WRITE);
#endif
    }

    /// Some file systems cannot sync a folder, and say so with EINVAL.
    void sync() const { check(fsync(number_) == 0 || errno == EINVAL); }

private:
    void check(bool good) const {
        if (!good) throw RunError(path_.string() + " cannot be written: " + system_error_text());
    }

    Path path_;
    int number_;
};

/// Where a file is built before it gets its name.
inline Path partial_name(const Path& file) { return file.string() + ".partial"; }

/// Gives a finished file its name, for good.
inline void publish(const Path& file) {
    if (rename(partial_name(file).c_str(), file.c_str()) != 0)
        throw RunError(file.string() + " cannot be written: " + system_error_text());
    Descriptor(std::filesystem::absolute(file).parent_path(), O_RDONLY).sync();
}

}  // namespace ganglion
