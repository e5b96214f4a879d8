#pragma once

#include "data/files.hpp"
#include "train/trainer_state.hpp"

namespace ganglion {

/// Collective. Checks a job, warns of settings that have no effect, and reads its data.
Data prepare_job(const Context& context, const Job& job);
/// The same with other data, which is prepared as `given` says, or else as the job's checkpoints
/// do.
Data prepare_job(const Context& context, const Job& job, const DataLoader& load,
                 const std::optional<Preparation>& given = {});

/// Collective. Gives `blocks = "ranks"` the counts of the run that the job continues.
Job with_first_blocks(const Communicator& ranks, Job job);

/// A job's network and its trainer, with the weights that its seed gives.
struct JobSetup {
    /// Collective. Checks first that the nodes have the memory for all of it.
    JobSetup(const Context& context, const Job& job, const Dataset& train);

    /// Collective. Applies `train.init`.
    void load_first_weights();

    Network network;
    Trainer trainer;
};

/// Collective. What run_job() does once prepare_job() has given it the data.
FitResult train_on(const Context& context, const Job& job, const Data& data);

}  // namespace ganglion
