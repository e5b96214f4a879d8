#pragma once

#include "store/checkpoint.hpp"
#include "train/descent.hpp"

namespace ganglion {

/// The state of a run and its step: what stands behind Trainer. Every call is collective.
class Training {
public:
    Training(Engine& network, const TrainOptions& options, std::unique_ptr<Loss> loss = {});

    /// Checks the data and notes its digests.
    void attach(const Data& data);

    /// The number of steps that `fit` asks for, which also sets a schedule's length if none has.
    Index plan_length(const FitOptions& fit, Index samples);

    void step(const Dataset& data);

    /// The same step in two halves, between which trace() shows every gradient.
    void find_gradients(const Dataset& data);
    Contents trace() const;
    void apply_gradients() { descent.apply_gradients(steps()); }

    Contents checkpoint() const { return checkpoint_contents(engine, record); }

    /// Refuses a checkpoint whose job or data would give other results, and names the changes.
    void restore(const Path& sound_checkpoint);

    const TrainOptions& options() const { return record.job.train; }
    Index steps() const { return record.history.steps(); }

    Engine& engine;
    RunRecord record;
    Descent descent;
    double seconds_offset;  ///< training time is the clock plus this

private:
    void note_step(float loss);

    std::vector<Index> rows_;
};

/// Collective. Throws unless the nodes have room for `copies` of the parameters and for a batch.
void require_room(const Communicator& ranks, const Graph& model, const RunOptions& run, Index batch,
                  Index copies);

}  // namespace ganglion
