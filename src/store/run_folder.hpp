#pragma once

#include <map>
#include <memory>

#include <ganglion/communicator.hpp>
#include <ganglion/options.hpp>

namespace ganglion {

class Descriptor;

/// The files of a folder that are called KIND-STEP.h5, by step.
std::map<Index, Path> numbered_files(const Path& folder, const std::string& kind);

/// A file as it is, or a run folder's newest checkpoint.
Path checkpoint_in(const Path& place);

/// The one job that may write a run folder. Rank 0 holds the lock and does the housekeeping.
/// Every call that is not const is collective.
class RunFolder {
public:
    /// Refuses a folder that another job is writing, or that holds a run unless `resume` is set.
    RunFolder(Communicator ranks, Path folder, bool resume);
    RunFolder(const RunFolder&) = delete;
    RunFolder& operator=(const RunFolder&) = delete;
    ~RunFolder();

    Path file(const std::string& kind, Index step) const;
    Path metrics() const { return folder_ / "metrics.csv"; }

    /// Newest first.
    std::vector<Path> checkpoints();

    /// Renames checkpoints, so that they are neither resumed nor counted among those to keep.
    void set_aside(const std::vector<Path>& damaged);

    /// Points latest.h5 at the newest checkpoint, and removes all but `keep` of them.
    void tidy(Index keep);

    /// On rank 0.
    bool asks_to_stop() const;
    /// Removes the request, so that the run can be resumed.
    void stopped();

private:
    void lock();

    Communicator ranks_;
    Path folder_;
    std::unique_ptr<Descriptor> lock_;
};

}  // namespace ganglion
