#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>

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
    /// Opens a file in an open folder, wherever the folder's path leads by now.
    Descriptor(const Descriptor& folder, const Path& name, int flags)
        : path_(folder.path_ / name),
          number_(openat(folder.number_, name.c_str(), flags | O_CLOEXEC, 0666)) {
        check(number_ >= 0);
    }
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;
    ~Descriptor() { close(number_); }

    int number() const { return number_; }

    const Path& path() const { return path_; }

    /// False if the path now leads to another file or to none. The path is opened, since NFS may
    /// answer a plain stat from its cache.
    bool is_still_there() const {
        const int again = open(path_.c_str(), O_RDONLY | O_CLOEXEC);
        struct stat held {};
        struct stat found {};
        const bool known = again >= 0 && fstat(number_, &held) == 0 && fstat(again, &found) == 0;
        if (again >= 0) close(again);
        return known && held.st_dev == found.st_dev && held.st_ino == found.st_ino;
    }

    /// Allocates the file's first `bytes` on the disk. The file must be open for reading too: on a
    /// file system without fallocate, glibc reads and writes one byte of each block instead. Those
    /// writes are synced, so that they cannot reach the server after another node's data.
    void reserve(Index bytes) const {
        do {
            errno = posix_fallocate(number_, 0, bytes);
        } while (errno == EINTR);
        check(errno == 0 || errno == EOPNOTSUPP || errno == EINVAL);
        sync();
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

    /// Renames a file of this folder.
    void rename_file(const Path& from, const Path& to) const {
        if (renameat(number_, from.c_str(), number_, to.c_str()) != 0) fail(path_ / to);
    }

    /// Removes a file of this folder, if it exists.
    void remove_file(const Path& name) const {
        if (unlinkat(number_, name.c_str(), 0) != 0 && errno != ENOENT) fail(path_ / name);
    }

private:
    friend class PartialFile;

    [[noreturn]] static void fail(const Path& file) {
        throw RunError(file.string() + " cannot be written: " + system_error_text());
    }

    void check(bool good) const {
        if (!good) fail(path_);
    }

    Path path_;
    int number_;
};

/// True for a dangling link too.
inline bool name_is_taken(const Path& file) {
    struct stat status {};
    return lstat(file.c_str(), &status) == 0;
}

/// The first of FILE.SUFFIX, FILE.2.SUFFIX, FILE.3.SUFFIX and so on that does not exist.
inline Path free_name(const Path& file, const std::string& suffix) {
    Path name = file.string() + suffix;
    for (int number = 2; name_is_taken(name); ++number)
        name = file.string() + "." + std::to_string(number) + suffix;
    return name;
}

/// Renames a file, and waits until the new name is on the disk.
inline void rename_durably(const Path& from, const Path& to) {
    if (rename(from.c_str(), to.c_str()) != 0)
        throw RunError(to.string() + " cannot be written: " + system_error_text());
    Descriptor(std::filesystem::absolute(to).parent_path(), O_RDONLY).sync();
}

/// The usual name of a file while it is being written.
inline Path partial_name(const Path& file) { return file.string() + ".partial"; }

/// Gives the file at partial_name(file) its final name.
inline void publish(const Path& file) { rename_durably(partial_name(file), file); }

/// A new file that is written under a temporary name, and removed unless it is published. That
/// name is FILE.partial, or another if a file already has it.
class PartialFile : public Descriptor {
public:
    explicit PartialFile(const Path& file)
        : Descriptor(free_name(plain(replaceable(file)), ".partial"), O_RDWR | O_CREAT | O_EXCL),
          file_(file) {}
    ~PartialFile() {
        if (path_ != file_ && is_still_there()) unlink(path().c_str());
    }

    /// Gives it the final name, in place of any file that has that name.
    void publish() {
        if (!is_still_there())
            throw RunError(path().string() + " was removed while it was being written");
        rename_durably(path(), file_);
        path_ = file_;
    }

private:
    static const Path& replaceable(const Path& file) {
        std::error_code missing;
        if (std::filesystem::is_other(file, missing))
            throw InputError(file.string() + " is a device or a pipe; give the name of a file");
        return file;
    }

    /// MPI-IO cannot take a long name, or one with a colon.
    static Path plain(const Path& file) {
        std::string name = file.filename().string().substr(0, 100);
        std::replace(name.begin(), name.end(), ':', '_');
        return file.parent_path() / name;
    }

    Path file_;
};

}  // namespace ganglion
