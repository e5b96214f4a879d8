#pragma once

#include "output/run_output.hpp"
#include "train/stopping.hpp"
#include "train/trainer_state.hpp"

namespace ganglion {

/// Saves the checkpoints of one fit. While a GPU runs a step, its host has nothing to do. So a save
/// can copy the state within the GPU, and the host then downloads and writes that copy a little at
/// a time, during the next steps. All calls are collective.
class Saver {
public:
    /// Without `output`, it only checks that the state is finite. The present state `is_trusted` if
    /// a run has finished with it.
    Saver(TrainerState& state, RunOutput* output, StopMonitor& monitor, bool is_trusted)
        : state_(state),
          output_(output),
          monitor_(monitor),
          first_clean_step_(first_step_ + (is_trusted ? 1 : 0)) {}

    /// Runs the steps. After a HardwareError, it sets the checkpoints aside that are not trusted.
    /// After any other error that all ranks share, it completes a save that is under way, so that
    /// the folder is as a CPU would have left it.
    Decision guard(const std::function<Decision()>& steps);
    /// Checkpoints from before this step are trusted, since spot checks have been clean since. It
    /// is not collective.
    Index clean_step() const;

    /// Saves the present state. If it `may_overlap` with later steps, those must need no memory
    /// that the GPU has not yet allocated.
    void save(KeptSteps kept, bool may_overlap);
    /// Works on a save that is under way, for as long as the GPU is busy.
    void go_on();
    /// Completes it.
    void finish();

private:
    void work(const FileWriter::HasTime& has_time);

    TrainerState& state_;
    RunOutput* output_;
    StopMonitor& monitor_;
    Index first_step_ = state_.steps();
    Index first_clean_step_;        ///< until this fit has had a clean round
    std::optional<Contents> copy_;  ///< that the save under way writes
};

}  // namespace ganglion
