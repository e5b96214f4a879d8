#pragma once

#include <ganglion/options.hpp>

#include "hdf5/entry.hpp"

namespace ganglion {

/// The attribute that Contents::save_rate_group asks for.
constexpr const char* save_rate_name = "save_rate";

/// The disk space that write_file needs, which is a little more than the size of the file.
Index file_bytes(const Contents& contents);

/// Writes one HDF5 file, in which each tensor has its digest. Each rank writes its own slabs. At
/// any time the file is either complete and on the disk, or as it was before.
///
/// The work can be done a little at a time: fill() and then verify() are each called until they
/// return true, and then publish(). A call takes at least one more tensor, and goes on while this
/// rank `has_time`. All calls are collective, and so is the destructor.
class FileWriter {
public:
    using HasTime = std::function<bool()>;

    FileWriter(const Communicator& ranks, const Path& file, Contents contents);
    FileWriter(const FileWriter&) = delete;
    FileWriter& operator=(const FileWriter&) = delete;
    ~FileWriter();

    bool fill(const HasTime& has_time);
    /// Closes the file, and reads it back.
    bool verify(const HasTime& has_time);
    /// Rank 0 calls any `last_check` just before the file gets its name, and may throw to prevent
    /// that.
    void publish(const std::function<void()>& last_check = {});

    /// After an error on this rank alone: lets the destructor go on without the other ranks.
    void abandon();

private:
    class Work;
    std::unique_ptr<Work> work_;
};

/// Collective. Does all of a FileWriter's work at once.
void write_file(const Communicator& ranks, const Path& file, Contents contents,
                const std::function<void()>& last_check = {});

}  // namespace ganglion
