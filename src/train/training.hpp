#pragma once

#include <set>

#include "store/checkpoint.hpp"
#include "train/batches.hpp"
#include "train/evaluator.hpp"

namespace ganglion {

/// The state of a run, and its step: what stands behind Trainer. Every call that is not an accessor
/// is collective.
class Training {
public:
    Training(Engine& network, const TrainOptions& options, std::unique_ptr<Loss> loss = {});

    /// Checks the data and notes its digests.
    void attach(const Data& data);
    /// Notes in the record what a checkpoint says about the training data, but for its digest.
    void describe_data(const Dataset& train);

    /// The number of steps that `fit` asks for. It also becomes the length of a cosine schedule
    /// that has none.
    Index plan_length(const FitOptions& fit, Index samples);

    void step(const Dataset& data);
    /// The same, but a GPU may still be running the step when this returns. Until settle(), the
    /// record lacks the last `late_steps`, and a loss among them that is not finite has not been
    /// reported. Such a loss changes no weight, and neither does the step after it.
    void start_step(const Dataset& data);
    void settle() { read_losses(0); }

    /// The same step in two halves, between which trace() shows every gradient.
    void find_gradients(const Dataset& data);
    void apply_gradients() { engine.finish_step(step_); }

    // The rest of the calls are in training_files.cpp. They need every step to be settled.

    /// Notes in the record where the job came from, and how it spelt its paths.
    void note_origin(const Job& job);
    Contents trace() const;
    Contents checkpoint() const;
    /// Writes a checkpoint outside a run folder. It replaces none of `inputs`, and no file that the
    /// run has read.
    void save(const Path& file, std::vector<Path> inputs = {}) const;
    /// Refuses a checkpoint whose job or data would give other results, and names the changes.
    void restore(const Path& sound_checkpoint);

    const TrainOptions& options() const { return record.job.train; }
    Index steps() const { return record.history.steps() + unread_losses_; }

    Engine& engine;
    RunRecord record;
    Evaluator evaluator;
    Batches batches;
    double seconds_offset;  ///< the time spent training is the clock plus this
    Callbacks callbacks;
    std::set<Path> files_read;
    bool keeps_gradients = false;
    const Index late_steps;  ///< 1 on a GPU, and 0 on a CPU

private:
    void check_monitor(const Data& data) const;
    /// Gives the evaluator the balanced class weights, which are counted only once.
    void balance_classes(const Dataset& train);
    void run_step(const Dataset& data, bool traced);
    /// Moves the losses of all but the last `left` steps into the record.
    void read_losses(Index left);

    std::unique_ptr<Loss> own_loss_;
    OptimizerState optimizer_;
    StepData step_;
    Index unread_losses_ = 0;
    std::vector<Index> traced_rows_;  ///< the rows, in their file, of the latest traced batch
};

}  // namespace ganglion
