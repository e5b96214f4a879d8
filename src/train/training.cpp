#include "train/training.hpp"

#include <ganglion/error.hpp>

#include "base/clock.hpp"
#include "comm/activity.hpp"
#include "data/array.hpp"
#include "job/validate.hpp"
#include "train/memory.hpp"
#include "train/optimizer.hpp"

namespace ganglion {
namespace {

Job job_of(const Engine& engine, TrainOptions options, bool own_loss) {
    engine.ranks().agree([&] {
        validate(options);
        validate(options.augment, engine.graph());
        if (options.loss == LossKind::custom && !own_loss)
            throw SettingError("train.loss", "= \"custom\" needs a program that supplies its Loss");
    });
    double bytes =
        training_bytes(engine.ranks(), engine.graph(), engine.options(), options, 1, false);
    for (const Parameter& held : engine.parameters())
        bytes -= static_cast<double>(held.floats) * sizeof(float);
    require_training_memory(engine.ranks(), engine.graph(), engine.options(), bytes);
    if (own_loss) options.loss = LossKind::custom;
    return {engine.graph().model, {}, engine.origin(), resolved(options), engine.options()};
}

}  // namespace

Training::Training(Engine& network, const TrainOptions& options, std::unique_ptr<Loss> loss)
    : engine(network),
      record{job_of(engine, options, loss != nullptr), {}, {}},
      evaluator(engine, record.job.train, loss.get()),
      batches(options.batch, options.shuffle, engine.origin().seed),
      seconds_offset(-now()),
      own_loss_(std::move(loss)),
      optimizer_(engine.parameters(), engine.backend(), options) {}

void Training::attach(const Data& data) {
    evaluator.check(data.train, options().augment);
    if (data.test) evaluator.check(*data.test);
    if (data.validation) evaluator.check(*data.validation);
    const Digest digest = data.train.digest();
    for (const Digest other : engine.ranks().all_gather(digest)) {
        if (other != digest)
            throw on_all_ranks(InputError("the ranks have read different training data"));
    }
    record.job.data = data.options;
    record.data = {digest, data.test ? std::optional(data.test->digest()) : std::nullopt};
    if (data.validation) record.data.validation_digest = data.validation->digest();
    describe_data(data.train);
}

void Training::describe_data(const Dataset& train) {
    record.data.classes = evaluator.target_kind(train) == TargetKind::classes;
    record.data.pixel_classes = evaluator.target_kind(train) == TargetKind::pixel_classes;
    record.data.scaling = train.scaling();
    record.data.names = train.names();
}

Index Training::plan_length(const FitOptions& fit, Index samples) {
    const Index total = fit.steps.value_or(fit.epochs.value_or(1) * batches.per_epoch(samples));
    if (!options().schedule_steps && total > 0) record.job.train.schedule_steps = total;
    return total;
}

void Training::run_step(const Dataset& data, bool traced) {
    step_.step = steps() + 1;
    step_.updates = update_rules(options(), step_.step, engine.parameters());
    step_.optimizer = &optimizer_;
    Activity::set_step(step_.step);
    const std::span<const Index> samples = batches.of(step_.step, data.size());
    for (const Index next : batches.after(samples)) {
        data.input_array().read_ahead(data.row(next));
        data.target_array().read_ahead(data.row(next));
    }
    const Communicator& replicas = engine.groups().counterparts;
    const StepGoal goal =
        evaluator.with_targets(StepGoal::training(options(), std::ssize(samples), replicas.size(),
                                                  replicas.rank(), traced),
                               data);
    const auto augment_from = [&](Index slot) {
        return BatchAugment(options().augment, engine.origin().seed, step_.step, slot);
    };
    step_.divisor = static_cast<float>(evaluator.divisor(data, samples, augment_from(0)));
    evaluator.load_batch(data, samples.subspan(goal.share.own.begin, goal.share.samples()), step_,
                         augment_from(goal.share.own.begin));
    engine.run_step(goal, step_);

    record.history.loss.push_back(step_.batch_loss);
    record.history.seconds.push_back(now() + seconds_offset);
    if (!traced) return;
    traced_rows_.clear();
    for (const Index sample : samples) traced_rows_.push_back(data.row(sample));
}

}  // namespace ganglion
