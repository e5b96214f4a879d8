#pragma once

#include "comm/transport.hpp"
#include "train/descent.hpp"
#include "train/optimizer.hpp"

namespace ganglion::standalone {

/// What `ganglion train` does with a job on synthetic data, without its files.
class Run {
public:
    Run(const Context& context, const Job& job, const RunOptions& run)
        : engine(context, job.model, run, job.init.seed),
          data_(load_data(job).train),
          train_(resolved(job.train)),
          descent_(engine, train_),
          length_(job.fit.steps.value_or(job.fit.epochs.value_or(1) *
                                         descent_.batches.per_epoch(data_.size()))) {
        if (!train_.schedule_steps) train_.schedule_steps = length_;
    }

    bool finished() const { return taken_ >= length_; }

    /// Returns the loss, once the back end has done all of the step.
    float step() {
        const float loss = descent_.step(data_, ++taken_);
        engine.backend->wait();
        return loss;
    }

    Engine engine;

private:
    Dataset data_;
    TrainOptions train_;
    Descent descent_;
    Index length_;
    Index taken_ = 0;
};

}  // namespace ganglion::standalone
