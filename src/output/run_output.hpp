#pragma once

#include <optional>

#include "hdf5/entry.hpp"
#include "output/metrics.hpp"
#include "output/save_reserve.hpp"
#include "store/run_folder.hpp"

namespace ganglion {

/// Collective. Throws a RunError if a weight or a value of the optimiser's state in `checkpoint`
/// is infinite or NaN. Call it before the checkpoint can replace a sound one.
void require_finite_state(const Communicator& ranks, const Contents& checkpoint, Index step);

/// Collective. The checkpoints of a run folder, newest first. Only rank 0 looks: the folder may not
/// exist yet, and an NFS client remembers that a name was absent for up to a minute.
std::vector<Path> list_checkpoints(const Communicator& ranks, const Path& folder);

/// Everything that a launch writes into its run folder. Rank 0 holds the lock and manages the
/// names. Every call that is not const is collective.
class RunOutput {
public:
    RunOutput(Communicator ranks, const FitOptions& options, const Graph& model);

    /// Notes that the run continues from `file`, which is at `step`, and sets aside the newer
    /// checkpoints that are damaged. `best` is as for RunFolder::make_latest.
    void resumed_from(const Path& file, Index step, const std::vector<Path>& damaged,
                      const std::vector<Index>& best);

    /// Saves and removes a file of the size of `checkpoint`, so that a folder that cannot take one
    /// is found before any training. Returns the seconds that a real save should take, which are
    /// accurate only if the job has a time limit.
    double trial_save(Contents checkpoint);

    void save_checkpoint(Contents checkpoint, Index step, const std::vector<Index>& best);
    void save_trace(const Contents& trace, Index step);

    /// Writes metrics.csv anew. `record` must outlive this object.
    void start_metrics(const RunRecord& record, Index steps_per_epoch);
    /// Appends the rows of the latest steps. It is not collective, and only rank 0 does anything.
    void flush_metrics() const;

    /// True on rank 0 if there is a STOP file, or if the folder is lost. In the second case the
    /// next collective call throws.
    bool asks_to_stop() const { return folder_ && folder_->asks_to_stop(); }

    /// Call this last.
    void finish();

    const Path& newest_checkpoint() const { return newest_; }
    /// The path of best.h5, or an empty one if the folder has none.
    Path best_checkpoint();

private:
    /// Runs `work` on rank 0. If it fails because the folder is lost, the error says so.
    void manage(const std::function<void(RunFolder&)>& work);
    Path claim_and_write(const std::string& name, const Contents& contents);
    void write(const Path& file, const Contents& contents);

    Communicator ranks_;
    const FitOptions& options_;
    SaveReserve reserve_;
    std::optional<RunFolder> folder_;   ///< on rank 0
    std::unique_ptr<Metrics> metrics_;  ///< on rank 0
    Path newest_;
};

}  // namespace ganglion
