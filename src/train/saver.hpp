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
    /// Without `output`, it only checks that the state is finite.
    Saver(TrainerState& state, RunOutput* output, StopMonitor& monitor)
        : state_(state), output_(output), monitor_(monitor) {}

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
    std::optional<Contents> copy_;  ///< that the save under way writes
};

}  // namespace ganglion
