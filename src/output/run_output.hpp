#pragma once

#include <optional>

#include "hdf5/output_file.hpp"
#include "output/finite_state.hpp"
#include "output/metrics.hpp"
#include "output/save_reserve.hpp"
#include "store/run_folder.hpp"

namespace ganglion {

/// Collective. The checkpoints of a run folder, newest first. Only rank 0 looks: the folder may not
/// exist yet, and an NFS client remembers that a name was absent for up to a minute.
std::vector<Path> list_checkpoints(const Communicator& ranks, const Path& folder);

/// Everything that a launch writes into its run folder. Rank 0 holds the lock and manages the
/// names. Every call that is not const is collective.
class RunOutput {
public:
    RunOutput(Communicator ranks, const FitOptions& options, const Graph& model);

    /// Notes that the run continues from `file`, which is at `step`, and sets aside the newer
    /// checkpoints that are damaged.
    void resumed_from(const Path& file, Index step, const std::vector<Path>& damaged,
                      const KeptSteps& kept);

    /// Saves and removes a file of the size of `checkpoint`, so that a folder that cannot take one
    /// is found before any training. Returns the seconds that a real save should take, which are
    /// accurate only if the job has a time limit.
    double trial_save(Contents checkpoint);

    /// Saves the frozen weights for all checkpoints to link to, unless the folder has them already.
    void save_frozen(const Engine& engine);
    /// The name of that file; empty before save_frozen().
    const std::string& frozen_file() const { return frozen_file_; }

    /// Begins to save a checkpoint. No other save may be under way.
    void begin_save(Contents checkpoint, Index step, KeptSteps kept);
    bool is_saving() const { return save_ != nullptr; }
    /// Goes on with that save as FileWriter does. If it is now complete, returns the seconds that
    /// its calls have taken. It throws, and saves nothing, if a value of the state is not finite.
    std::optional<double> continue_save(const FileWriter::HasTime& has_time);
    /// Gives that save up after an error on this rank alone. It is not collective.
    void abandon_save();

    /// Ends any save, and then does as RunFolder::set_aside_from().
    std::optional<Index> set_aside_from(Index step, Index given_step);

    void save_trace(const Contents& trace, Index step);

    /// Writes metrics.csv anew. `record` must outlive this object.
    void start_metrics(const RunRecord& record, Index steps_per_epoch, bool has_norms);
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
    struct Save {
        Save(const Communicator& ranks, Path its_file, Contents checkpoint, Index its_step)
            : file(std::move(its_file)),
              step(its_step),
              watch(checkpoint, step),
              writer(ranks, file, std::move(checkpoint)) {}

        Path file;
        Index step;
        FiniteWatch watch;
        FileWriter writer;
        KeptSteps kept;
        double seconds = 0;
    };

    /// Runs `work` on rank 0. If it fails because the folder is lost, the error says so.
    void manage(const std::function<void(RunFolder&)>& work);
    Path claim(const std::string& name);
    /// Runs work on a file. If it fails because the folder is lost, the error says so.
    void write(const std::function<void()>& work);
    void require_lock() const;

    Communicator ranks_;
    const FitOptions& options_;
    SaveReserve reserve_;
    std::optional<RunFolder> folder_;   ///< on rank 0
    std::unique_ptr<Metrics> metrics_;  ///< on rank 0
    Path newest_;
    std::string frozen_file_;
    std::unique_ptr<Save> save_;
};

}  // namespace ganglion
