#include "train/trainer_state.hpp"

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/clock.hpp"
#include "base/text.hpp"
#include "data/array.hpp"
#include "data/data_files.hpp"
#include "job/learning_rate.hpp"
#include "job/names.hpp"
#include "job/validate.hpp"
#include "partition/microbatches.hpp"
#include "scores/scoring.hpp"
#include "train/memory.hpp"
#include "train/optimizer.hpp"

namespace ganglion {
namespace {

Job job_of(const Engine& engine, TrainOptions options, bool own_loss) {
    engine.ranks().agree([&] {
        validate(options);
        validate(options.augment, engine.graph());
        options = resolved(options, engine.graph().model);
        check_microbatch(engine.graph(), engine.options(), options);
        if (options.loss == LossKind::custom && !own_loss)
            throw SettingError("train.loss", "= \"custom\" needs a program that supplies its Loss");
    });
    double bytes =
        training_bytes(engine.ranks(), engine.graph(), engine.options(), options, 1, false, 1);
    for (const Parameter& held : engine.parameters())
        bytes -= static_cast<double>(held.floats()) * sizeof(float);
    require_training_memory(engine.ranks(), engine.graph(), engine.options(), bytes);
    if (own_loss) options.loss = LossKind::custom;
    return {engine.graph().model, {}, engine.origin(), options, engine.options()};
}

}  // namespace

TrainerState::TrainerState(Engine& network, const TrainOptions& options, std::unique_ptr<Loss> loss)
    : engine(network),
      record{.job = job_of(engine, options, loss != nullptr),
             .data{},
             .history{},
             .init_digest = engine.origin_digest()},
      objective(engine, record.job.train, loss.get()),
      batches(options.batch, options.shuffle, engine.origin().seed),
      seconds_offset(-now()),
      late_steps(engine.backend().asynchronous() ? 1 : 0),
      own_loss(std::move(loss)),
      optimizer(engine.parameters(), engine.backend(), options) {}

std::shared_ptr<const DigestedData> TrainerState::attach(const Data& data) {
    objective.check(data.train, options().augment);
    if (data.test) objective.check(*data.test);
    if (data.validation) objective.check(*data.validation);
    engine.ranks().agree([&] { check_monitor(data); });
    std::shared_ptr<const DigestedData> digested = digest_samples(data.train);
    const Digest digest = digested->whole;
    for (const Digest other : engine.ranks().all_gather(digest)) {
        if (other != digest)
            throw on_all_ranks(InputError("the ranks have read different training data"));
    }
    record.job.data = data.options;
    for (const std::optional<Dataset>& held_out : {data.validation, data.test}) {
        for (const Path& file : held_out ? files_of(*held_out) : std::vector<Path>())
            files_read.insert(file);
    }
    record.data = {digest, data.test ? std::optional(data.test->digest()) : std::nullopt};
    if (data.validation) record.data.validation_digest = data.validation->digest();
    describe_data(data.train);
    balance_classes(data.train);
    return digested;
}

std::shared_ptr<const DigestedData> TrainerState::digest_samples(const Dataset& train) {
    auto digested = std::make_shared<const DigestedData>(train);
    digested_ = digested;
    return digested;
}

void TrainerState::record_batch(const Dataset& train, std::span<const Index> samples) {
    const std::shared_ptr<const DigestedData> known = digested_.lock();
    const bool is_known = known && &known->data == &train;
    std::vector<SampleDigest> each;
    each.reserve(samples.size());
    for (const Index sample : samples)
        each.push_back(is_known ? known->samples[sample] : sample_digest(train, sample));
    record.history.batches.resize(steps());
    record.history.batches.push_back(batch_digest(each));
}

bool TrainerState::is_digest_due() const {
    const Index every = record.job.fit.output.digest_every;
    return every > 0 && (has_new_state || steps() % every == 0);
}

void TrainerState::record_state() {
    record.history.states[steps()] = engine.state_digest(optimizer);
    has_new_state = false;
}

void TrainerState::check_monitor(const Data& data) const {
    if (!data.validation) {
        if (!options().patience && options().monitor == Monitor::loss) return;
        throw SettingError(
            options().patience ? "train.patience" : "train.monitor",
            "needs data.validation or data.validation_fraction; test data never steers training");
    }
    std::vector<std::string> names;
    for (const Monitor each :
         available_monitors(objective.model(), objective.for_last(*data.validation))) {
        if (each == options().monitor) return;
        names.emplace_back(name_of(each));
    }
    throw SettingError("train.monitor",
                       fmt::format("is \"{}\", but these targets have only the scores {}",
                                   name_of(options().monitor), join(names)));
}

void TrainerState::balance_classes(const Dataset& train) {
    if (!options().class_weights.balanced || !record.data.class_weights.empty()) return;
    record.data.class_weights = objective.last().balanced_weights(train);
    objective.last().set_class_weights(record.data.class_weights);
}

void TrainerState::describe_data(const Dataset& train) {
    for (const Path& file : files_of(train)) files_read.insert(file);
    record.data.classes =
        objective.last().target_kind(objective.for_last(train)) == TargetKind::classes;
    record.data.pixel_classes =
        objective.last().target_kind(objective.for_last(train)) == TargetKind::pixel_classes;
    record.data.scaling = train.scaling();
    record.data.names = train.names();
    record.data.fill = train.input_array().about().fill;
    record.data.target_scaling = train.target_array().about().target_scaling;
}

Index TrainerState::plan_length(const FitOptions& fit, Index samples) {
    const Index total = fit.steps.value_or(fit.epochs.value_or(1) * batches.per_epoch(samples));
    if (decays_to_its_end(options().schedule) && !options().schedule_steps && total > 0)
        record.job.train.schedule_steps = total;
    return total;
}

}  // namespace ganglion
