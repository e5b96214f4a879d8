#include <numeric>

#include <fmt/core.h>
#include <ganglion/error.hpp>

#include "tests/support/draws.hpp"
#include "tools/gpu/checks.hpp"
#include "train/objective.hpp"
#include "train/optimizer.hpp"

namespace ganglion::gpu_check {
namespace {

/// One random batch.
Dataset batch_for(const Job& job, Index outputs) {
    testing::Draws draws(1);
    const Index samples = job.train.batch;
    const bool classes = job.train.loss == LossKind::cross_entropy;
    std::vector<float> targets = draws.reals(samples * (classes ? 1 : outputs));
    for (float& target : targets) {
        if (classes) target = static_cast<float>(draws.between(0, outputs - 1));
    }
    return {samples, draws.reals(samples * job.model.input.size()), targets};
}

/// Training's step, without its files and its clipping. The batch comes from host memory each time.
class Steps {
public:
    Steps(const Context& context, const Job& job, const RunOptions& run)
        : engine(context, job.model, run, job.init.seed),
          train_(job.train),
          objective_(engine, train_.loss),
          data_(batch_for(job, engine.model.output().size())),
          samples_(train_.batch) {
        std::iota(samples_.begin(), samples_.end(), 0);
        train_.schedule_steps = 1000;
        const Update::Kind kind = update_rule(train_, 1).kind;
        engine.for_each_trained([&](Parameter& parameter) {
            if (kind != Update::Kind::sgd) parameter.reserve(Slot::first);
            if (kind == Update::Kind::adam) parameter.reserve(Slot::second);
        });
    }

    float take() {
        const Update rule = update_rule(train_, ++taken_);
        const float loss =
            objective_.descend(data_, samples_, {true, taken_, train_.sample_grain, &rule});
        engine.backend->wait();
        return loss;
    }

    Engine engine;

private:
    TrainOptions train_;
    Objective objective_;
    Dataset data_;
    std::vector<Index> samples_;
    Index taken_ = 0;
};

}  // namespace

void compare_steps(const Job& job, Index steps) {
    const Context context(MPI_COMM_SELF);
    Steps reference(context, job, {.backend = BackendKind::reference});
    Steps gpu(context, job, {.backend = BackendKind::cuda});
    for (Index step = 1; step <= steps; ++step) {
        const float expected = reference.take();
        if (const float found = gpu.take(); found != expected)
            throw RunError(
                fmt::format("step {}: the loss is {}, and should be {}", step, found, expected));
    }
    std::vector<Digest> expected;
    reference.engine.for_each_parameter([&](const ResolvedLayer&, const Parameter& parameter) {
        expected.push_back(parameter.digest());
    });
    auto next = expected.begin();
    gpu.engine.for_each_parameter([&](const ResolvedLayer& layer, const Parameter& parameter) {
        if (parameter.digest() != *next++)
            throw RunError(fmt::format("the {} of layer {} differs", parameter.name(), layer.name));
    });
    fmt::print("the same bits in {} losses and {} parameters\n", steps, expected.size());
}

void time_steps(const Job& job, double seconds) {
    const Context context(MPI_COMM_SELF);
    Steps gpu(context, job, {.backend = BackendKind::cuda, .math = job.run.math});
    fmt::print("{}\n", median_seconds(seconds, [&] { gpu.take(); }));
}

}  // namespace ganglion::gpu_check
