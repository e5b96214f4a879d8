#pragma once

// A run folder on disk. Nothing here communicates; train/run_output.hpp has the collective part.

#include <map>
#include <memory>
#include <set>

#include <ganglion/options.hpp>

namespace ganglion {

class Descriptor;

/// The files of a folder that are called KIND-STEP.h5, by step.
std::map<Index, Path> numbered_files(const Path& folder, const std::string& kind);

/// The name that a run gives to such a file: "checkpoint-00001000.h5".
std::string numbered_name(const std::string& kind, Index step);

/// A folder's checkpoints, newest first. latest.h5 is one of them, unless it is a link to another.
std::vector<Path> checkpoints_in(const Path& folder);

/// The newest checkpoint in `place` if that is a folder, and otherwise `place` itself.
Path checkpoint_in(const Path& place);

/// The same, but for a folder that has a best.h5, that file. It is the run's model for any use but
/// to go on training.
Path best_checkpoint_in(const Path& place);

/// Whether a run may need this name in its folder.
bool is_name_of_a_run_file(const std::string& name);

/// Whether an existing file is one that a run keeps in its folder, or a link to one.
bool belongs_to_a_run(const Path& file);

/// Checkpoints that are kept, however many newer ones there are.
struct KeptSteps {
    std::vector<Index> best{};  ///< best.h5 points at the first
    Index before = 0;  ///< the newest from before this step, at which the hardware was sound
};

/// The right to write a run folder, which one job holds at a time.
///
/// The folder keeps a list of the files that its run has made, and only those are ever replaced or
/// removed. Any other file whose name is needed is renamed to NAME.kept.
class RunFolder {
public:
    /// Makes the folder and locks it. Refuses one that another job is writing, or that holds a
    /// run's files unless `resume` is set.
    RunFolder(Path folder, bool resume);
    RunFolder(const RunFolder&) = delete;
    RunFolder& operator=(const RunFolder&) = delete;
    ~RunFolder();

    /// Call this before writing a file. It frees the name and lists the file as the run's own.
    Path claim(const std::string& name);

    /// Renames a checkpoint to NAME.damaged, so that it is neither resumed nor counted.
    void set_aside(const Path& damaged);
    /// Likewise renames those from `step` on to NAME.suspect, and points latest.h5 at the newest
    /// that is left. The oldest always stays if it is from no later than `given_step`. Returns the
    /// step of the newest that is left.
    std::optional<Index> set_aside_from(Index step, Index given_step);

    /// Points latest.h5 at `checkpoint`, and removes all but the `keep` newest checkpoints that the
    /// run has made. If `checkpoint` is latest.h5 itself, it first gets the name of its `step`.
    void make_latest(Path checkpoint, Index step, Index keep, const KeptSteps& kept = {});

    /// Throws a RunError if the folder was removed or replaced, so that it may be another job's.
    void require_lock() const;

    /// True if there is a STOP file, or if this job has lost the folder.
    bool asks_to_stop() const;

    /// Removes any STOP file, so that the run can be resumed.
    void finish();

    /// A name for a file that is removed at once, or else by the next launch.
    static constexpr const char* trial_name = ".ganglion-trial-save.h5";
    static constexpr const char* latest_name = "latest.h5";
    static constexpr const char* best_name = "best.h5";

private:
    void lock();
    void read_list(bool was_locked_before);
    /// Drops the names of files that are gone, and adds `planned`.
    void write_list(const std::vector<std::string>& planned = {});
    void keep_foreign(const Path& file) const;
    void point_link(const char* name, const Path& checkpoint);

    Path folder_;
    /// Every change goes through this, so none can reach a new folder that has the same path.
    std::unique_ptr<Descriptor> opened_;
    std::unique_ptr<Descriptor> lock_;
    std::set<std::string> own_names_;
};

}  // namespace ganglion
