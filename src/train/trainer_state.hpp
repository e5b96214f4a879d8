#pragma once

#include <set>

#include "data/digests.hpp"
#include "scores/objective.hpp"
#include "store/checkpoint.hpp"
#include "train/batches.hpp"
#include "train/spot_rounds.hpp"

namespace ganglion {

/// What a Trainer knows of its run, and the files that hold it. Every call that is not an accessor
/// is collective.
struct TrainerState {
    TrainerState(Engine& network, const TrainOptions& options, std::unique_ptr<Loss> loss);

    /// Checks the data and notes its digests. The result is as that of digest_samples().
    [[nodiscard]] std::shared_ptr<const DigestedData> attach(const Data& data);
    /// While the result lives, a step on this dataset need not compute its samples' digests.
    [[nodiscard]] std::shared_ptr<const DigestedData> digest_samples(const Dataset& train);
    /// Notes in the record the digest of the next step's batch.
    void record_batch(const Dataset& train, std::span<const Index> samples);
    /// Whether the present state is to have its digest in the record. So is any that the record has
    /// not yet led to, such as the first.
    bool is_digest_due() const;
    /// Needs every step to be settled.
    void record_state();
    /// Notes in the record what a checkpoint says about the training data, but for its digest.
    void describe_data(const Dataset& train);

    /// The number of steps that `fit` asks for. It also becomes the length of a cosine or linear
    /// schedule that has none.
    Index plan_length(const FitOptions& fit, Index samples);

    /// Gives the loss the balanced class weights, which are counted only once.
    void balance_classes(const Dataset& train);

    // The rest of the calls are in trainer_files.cpp. They need every step to be settled.

    /// Notes in the record where the job came from, and how it spelt its paths.
    void note_origin(const Job& job);
    Contents trace() const;
    Contents checkpoint() const { return linked_checkpoint(""); }
    /// See checkpoint_contents().
    Contents linked_checkpoint(const std::string& frozen_file) const;
    /// Writes a checkpoint outside a run folder. It replaces none of `inputs`, and no file that the
    /// run has read.
    void save(const Path& file, std::vector<Path> inputs = {}) const;
    /// Refuses a checkpoint whose job or data would give other results, and names the changes.
    void restore(const Path& sound_checkpoint);

    const TrainOptions& options() const { return record.job.train; }
    Index steps() const { return record.history.steps() + unread_losses; }

    Engine& engine;
    RunRecord record;
    Objective objective;
    Batches batches;
    double seconds_offset;  ///< the time spent training is the clock plus this
    Callbacks callbacks;
    std::set<Path> files_read;
    bool keeps_gradients = false;
    bool measures_norm = false;  ///< of the gradients, even without clipping
    Index tokens = 0;            ///< that a sequence model's steps have had, without padding
    const Index late_steps;      ///< 1 on a GPU, and 0 on a CPU
    std::unique_ptr<Loss> own_loss;
    OptimizerState optimizer;
    StepData step;
    SpotRounds spot_rounds{engine};
    bool has_new_state = true;  ///< no step or digest has followed its start or its restoring
    Index unread_losses = 0;
    std::vector<Index> traced_rows;  ///< the rows, in their file, of the latest traced batch

private:
    void check_monitor(const Data& data) const;

    std::weak_ptr<const DigestedData> digested_;
};

}  // namespace ganglion
