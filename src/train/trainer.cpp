#include <cmath>

#include <fmt/format.h>
#include <ganglion/error.hpp>
#include <ganglion/float_mode.hpp>
#include <ganglion/trainer.hpp>

#include <numeric>
#include "base/clock.hpp"
#include "comm/activity.hpp"
#include "data/array.hpp"
#include "data/checks.hpp"
#include "partition/split.hpp"
#include "scores/example_batches.hpp"
#include "scores/scoring.hpp"
#include "train/fit.hpp"
#include "train/learning_checks.hpp"
#include "train/optimizer.hpp"

namespace ganglion {
namespace {

/// Hints that this replica's share of a step's batch will be read soon.
void read_batch_ahead(const TrainerState& state, const Dataset& train, std::span<const Index> batch,
                      Index step) {
    if (batch.empty()) return;
    const Engine& engine = state.engine;
    const TrainOptions& options = state.options();
    const Communicator& replicas = engine.groups().counterparts;
    const Range own =
        replica_share(std::ssize(batch), options.sample_grain, replicas.size(), replicas.rank());
    const std::span<const Index> samples = batch.subspan(own.begin, own.size());
    for (const Index sample : samples) {
        if (train.shared_targets()) train.target_array().read_ahead(train.row(sample));
    }
    if (engine.coordinates().stage > 0) return;
    BatchAugment(options.augment, engine.origin().seed, step, own.begin)
        .read_ahead(train, samples, engine.graph().model.input);
}

/// The samples of a step. Those of the step after it are read ahead.
std::span<const Index> next_batch(TrainerState& state, const Dataset& train, Index step) {
    const std::span<const Index> samples = state.batches.of(step, train.size());
    const bool starts_epoch = (step - 1) % state.batches.per_epoch(train.size()) == 0;
    if (starts_epoch) read_batch_ahead(state, train, samples, step);
    read_batch_ahead(state, train, state.batches.after(samples), step + 1);
    return samples;
}

}  // namespace

Trainer::Trainer(Network& network, const TrainOptions& options, std::unique_ptr<Loss> loss) {
    const StandardFloatMode mode;
    state_ = std::make_unique<TrainerState>(network.engine(), options, std::move(loss));
}

Trainer::Trainer(Trainer&&) noexcept = default;
Trainer& Trainer::operator=(Trainer&&) noexcept = default;
Trainer::~Trainer() = default;

FitResult Trainer::fit(const Dataset& train, const FitOptions& options) {
    return fit(Data{train}, options);
}

FitResult Trainer::fit(const Data& data, const FitOptions& options) {
    return ganglion::fit(*this, data, options);
}

void Trainer::set_callbacks(Callbacks callbacks) { state_->callbacks = std::move(callbacks); }
void Trainer::keep_gradients(bool keep) { state_->keeps_gradients = keep; }

float Trainer::step(const Dataset& train) {
    return checked_step(train, next_batch(*state_, train, steps() + 1));
}

float Trainer::step_on(const Dataset& batch) {
    std::vector<Index> samples(batch.size());
    std::iota(samples.begin(), samples.end(), 0);
    return checked_step(batch, samples);
}

float Trainer::checked_step(const Dataset& train, std::span<const Index> samples) {
    const StandardFloatMode mode;
    // Only the batch is checked, so that a step's time does not grow with the dataset.
    state_->objective.check(train.subset({samples.begin(), samples.end()}),
                            state_->options().augment);
    state_->engine.ranks().agree([&] {
        if (steps() == 0) check_model_can_learn(state_->engine.graph(), train, state_->options());
        check_schedule_lasts(state_->options(), steps() + 1);
    });
    state_->describe_data(train);
    start_step(train, samples);
    settle();
    return losses().back();
}

void Trainer::start_step(const Dataset& train) {
    start_step(train, next_batch(*state_, train, steps() + 1));
}

void Trainer::start_step(const Dataset& train, std::span<const Index> samples) {
    const bool traced = state_->keeps_gradients;
    run_step(train, samples, traced);
    read_losses(traced ? 0 : state_->late_steps);
    if (traced) apply_gradients();
}

void Trainer::find_gradients(const Dataset& train) {
    run_step(train, state_->batches.of(steps() + 1, train.size()), true);
    settle();
}

void Trainer::apply_gradients() { state_->engine.finish_step(state_->step); }

void Trainer::run_step(const Dataset& train, std::span<const Index> samples, bool traced) {
    Engine& engine = state_->engine;

    const TrainOptions& options = state_->options();
    // This comes as late as it can, so that it covers any change that a program makes between
    // steps.
    if (state_->is_digest_due()) {
        settle();
        state_->record_state();
    }
    state_->balance_classes(train);
    StepData& data = state_->step;
    data.step = steps() + 1;
    data.updates = update_rules(options, data.step, engine.parameters());
    data.optimizer = &state_->optimizer;
    Activity::set_step(data.step);
    const Communicator& replicas = engine.groups().counterparts;
    StepGoal goal = StepGoal::training(engine.graph(), options, std::ssize(samples),
                                       replicas.size(), replicas.rank(), traced);
    if (state_->measures_norm && !goal.clip_norm) goal.clip_norm = INFINITY;
    const auto augment_from = [&](Index slot) {
        return BatchAugment(options.augment, engine.origin().seed, data.step, slot);
    };
    state_->objective.load_step(train, samples, augment_from, goal, data);
    data.is_spot_checked = state_->spot_rounds.is_due(data.step);
    engine.run_step(goal, data);
    state_->record_batch(train, samples);
    ++state_->unread_losses;
    if (engine.graph().positions() > 0) state_->tokens += token_count(train, samples);
    if (data.is_spot_checked) state_->spot_rounds.conclude(data.step);
    if (!traced) return;
    state_->traced_rows.clear();
    for (const Index sample : samples) state_->traced_rows.push_back(train.row(sample));
}

void Trainer::read_losses(Index left) {
    while (state_->unread_losses > left) {
        --state_->unread_losses;
        const auto [loss, gradient_norm] = state_->engine.take_outcome();
        if (!std::isfinite(loss)) {
            state_->unread_losses = 0;
            state_->record.history.batches.resize(steps());
            state_->engine.recover();
            throw on_all_ranks(RunError(fmt::format(
                "the loss is {} at step {}; try a lower train.lr, or scale the data",
                std::isnan(loss) ? "NaN (not finite)" : "infinite (not finite)", steps() + 1)));
        }
        state_->record.history.loss.push_back(loss);
        if (!std::isnan(gradient_norm)) state_->record.history.note_gradient_norm(gradient_norm);
        state_->record.history.seconds.push_back(now() + state_->seconds_offset);
    }
}

Score Trainer::evaluate(const Dataset& data) {
    const StandardFloatMode mode;
    state_->objective.check(data);
    return state_->objective.score(data, state_->options().batch).value_or(Score{});
}

void Trainer::save(const Path& checkpoint) {
    const StandardFloatMode mode;
    state_->save(checkpoint);
}

void Trainer::load(const Path& checkpoint) {
    const StandardFloatMode mode;
    require_sound(state_->engine.ranks(), checkpoint);
    state_->restore(checkpoint);
}

Index Trainer::steps() const { return state_->steps(); }
std::span<const float> Trainer::losses() const { return state_->record.history.loss; }

}  // namespace ganglion
