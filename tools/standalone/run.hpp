#pragma once

#include "comm/transport.hpp"
#include "train/training.hpp"

namespace ganglion::standalone {

/// What `ganglion train` does with a job on synthetic data, without its files.
class Run {
public:
    Run(const Context& context, const Job& job, const RunOptions& run)
        : engine(context, job.model, run, job.init.seed),
          data_(load_data(job).train),
          training_(engine, job.train),
          length_(training_.plan_length(job.fit, data_.size())) {}

    bool finished() const { return training_.steps() >= length_; }

    /// Returns the loss, once the back end has done all of the step.
    float step() {
        training_.step(data_);
        engine.backend().wait();
        return training_.record.history.loss.back();
    }

    Engine engine;

private:
    Dataset data_;
    Training training_;
    Index length_;
};

}  // namespace ganglion::standalone
