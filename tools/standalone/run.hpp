#pragma once

#include "comm/transport.hpp"
#include "train/trainer_state.hpp"

namespace ganglion::standalone {

/// What `ganglion train` does with a job on synthetic data, without its files.
class Run {
public:
    Run(const Context& context, const Job& job, const RunOptions& run)
        : network(context, job.model, run, job.init.seed),
          data_(load_data(job).train),
          trainer_(network, job.train),
          length_(trainer_.state().plan_length(job.fit, data_.size())) {}

    TrainerState& state() { return trainer_.state(); }
    const Dataset& data() const { return data_; }
    bool finished() const { return trainer_.steps() >= length_; }

    /// Takes some steps as a fit does, and waits for the last. Returns the losses of all so far.
    const std::vector<float>& take_steps(Index count) {
        while (count-- > 0) trainer_.start_step(data_);
        trainer_.settle();
        return trainer_.state().record.history.loss;
    }

    Network network;
    Engine& engine = network.engine();

private:
    Dataset data_;
    Trainer trainer_;
    Index length_;
    std::shared_ptr<const DigestedData> digested_ = trainer_.state().digest_samples(data_);
};

}  // namespace ganglion::standalone
