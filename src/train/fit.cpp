#include "train/fit.hpp"

#include <fmt/format.h>
#include <ganglion/float_mode.hpp>

#include "base/text.hpp"
#include "comm/stall_limit.hpp"
#include "job/names.hpp"
#include "job/validate.hpp"
#include "output/progress.hpp"
#include "output/run_output.hpp"
#include "runtime/ownership.hpp"
#include "scores/best_step.hpp"
#include "scores/scoring.hpp"
#include "store/output_guard.hpp"
#include "train/learning_checks.hpp"
#include "train/memory.hpp"
#include "train/saver.hpp"
#include "train/stopping.hpp"

namespace ganglion {
namespace {

bool due(Index step, Index every) { return every > 0 && step > 0 && step % every == 0; }

/// Data that a run is scored on, but does not train on.
struct HeldOut {
    std::string_view name;
    const Dataset& data;
    Scores& scores;
    Index every;  ///< steps between two scores; there is always one at the end
    Monitor monitor = Monitor::loss;
};

/// One call of Trainer::fit.
class Fit {
public:
    Fit(Trainer& trainer, const Data& data, const FitOptions& options)
        : trainer_(trainer),
          state_(trainer.state()),
          engine_(state_.engine),
          history_(state_.record.history),
          data_(data),
          options_(options),
          per_epoch_(state_.batches.per_epoch(data.train.size())),
          validate_every_(state_.options().validate_every.value_or(per_epoch_)),
          best_(history_.validation, state_.options(), validate_every_) {
        if (data.validation)
            held_out_.push_back({"validation", *data.validation, history_.validation,
                                 validate_every_, state_.options().monitor});
        if (data.test)
            held_out_.push_back({"test", *data.test, history_.test,
                                 options.output.eval_every.value_or(per_epoch_)});
    }

    void prepare(const std::function<void()>& begin) {
        engine_.ranks().agree([&] {
            validate(options_, engine_.graph());
            check_between("--stop-at", options_.stop_at.value_or(0), 0,
                          std::numeric_limits<Index>::max());
            if (options_.output.dir.empty() &&
                (options_.resume || !options_.output.trace_steps.empty()))
                throw SettingError("output.dir", "is needed to resume or to trace");
        });
        digested_ = state_.attach(data_);
        state_.record.job.fit = options_;
        if (!options_.output.dir.empty()) open_run_folder();
        const bool resumed = options_.resume && output_ && resume(*output_);
        if (!resumed && !options_.from.empty()) {
            continue_from(options_.from);
        } else if (!resumed && begin) {
            begin();
        }
        state_.spot_rounds.hasten();
        total_ = state_.plan_length(options_, data_.train.size());
        if (trainer_.steps() < total_ && !best_.is_out_of_patience()) check_can_learn();
        if (trainer_.steps() < total_ && best_.last_is_irregular())
            history_.validation.remove_last();
        say_ownership(engine_);
        say_plan();
        end_if_out_of_patience();
    }

    FitResult run() {
        state_.measures_norm = reports_gradient_norm(engine_.graph(), state_.options());
        state_.tokens = 0;
        if (output_ && engine_.graph().model.is_partly_frozen()) output_->save_frozen(engine_);
        const double save_seconds =
            output_ && trainer_.steps() < total_
                ? output_->trial_save(state_.linked_checkpoint(output_->frozen_file()))
                : 0;
        if (output_) output_->start_metrics(state_.record, per_epoch_, state_.measures_norm);
        StopMonitor monitor(
            options_, [&] { return output_ && output_->asks_to_stop(); }, seconds_since_launch(),
            save_seconds, state_.late_steps);
        Progress progress({total_, state_.options().batch, data_.train.size()}, trainer_.steps(),
                          seconds_since_launch());
        Saver saver(state_, output_ ? &*output_ : nullptr, monitor, extends_a_finished_run_);
        const Decision decision = saver.guard([&] {
            Decision latest = between_steps(monitor, saver, progress);
            while (!stops(latest) && trainer_.steps() < total_) {
                step(saver);
                latest = between_steps(monitor, saver, progress);
            }
            trainer_.settle();
            return latest;
        });
        say_progress(progress);
        save(saver, false);
        saver.finish();
        if (output_) output_->finish();
        if (!is_finished()) {
            say(fmt::format("Stopped after step {} of {} by {}{}", trainer_.steps(), total_,
                            cause_of(decision), output_ ? "; continue with --resume" : ""));
        }
        std::optional<BestStep> best = best_.best();
        if (best && output_) best->checkpoint = output_->best_checkpoint();
        if (best && is_finished()) best->test = test_score_of(*best);
        return {is_finished(),
                trainer_.steps(),
                history_.loss.empty() ? std::nullopt : std::optional(history_.loss.back()),
                latest(history_.test),
                engine_.digest(),
                output_ ? output_->newest_checkpoint() : Path(),
                latest(history_.validation),
                best,
                std::string(is_finished() ? "" : key_of(decision))};
    }

private:
    void say(const std::string& line) const { engine_.context().say(line); }

    void open_run_folder() {
        engine_.ranks().on_first_rank([&] {
            std::vector inputs(state_.files_read.begin(), state_.files_read.end());
            inputs.push_back(state_.record.job.file);
            guard_run_folder(options_.output.dir, inputs);
        });
        output_.emplace(engine_.ranks(), options_, engine_.graph());
    }

    /// The model is checked when a run begins, so that every stored run can be resumed.
    void check_can_learn() const {
        const TrainOptions& train = state_.options();
        engine_.ranks().agree([&] {
            if (trainer_.steps() == 0) check_model_can_learn(engine_.graph(), data_.train, train);
            check_schedule_lasts(train, total_);
        });
    }

    /// Restores the newest sound checkpoint in the run folder. False if it has no checkpoint.
    bool resume(RunOutput& output) {
        std::vector<Path> damaged;
        std::vector<std::string> causes;
        for (const Path& file : list_checkpoints(engine_.ranks(), options_.output.dir)) {
            if (const auto damage = find_damage(engine_.ranks(), file)) {
                damaged.push_back(file);
                causes.push_back(*damage);
                continue;
            }
            state_.restore(file);
            const FitOptions earlier = read_record(engine_.ranks(), file).job.fit;
            extends_a_finished_run_ =
                trainer_.steps() >= earlier.steps.value_or(earlier.epochs.value_or(1) * per_epoch_);
            for (const std::string& cause : causes)
                say("warning: falling back from a damaged checkpoint, kept as *.damaged: " + cause);
            say(fmt::format("Resuming from {} at step {}", file.string(), trainer_.steps()));
            output.resumed_from(
                file, trainer_.steps(), damaged,
                {best_.steps_to_keep(), state_.spot_rounds.are_on() ? trainer_.steps() : 0});
            unsaved_ = false;
            return true;
        }
        if (damaged.empty()) return false;
        throw on_all_ranks(
            InputError(fmt::format("{} has only damaged checkpoints: {}",
                                   options_.output.dir.string(), join(causes, "; "))));
    }

    void continue_from(const Path& place) {
        Path file;
        engine_.ranks().agree([&] { file = checkpoint_in(place); });
        require_sound(engine_.ranks(), file);
        state_.restore(file);
        say(fmt::format("Continuing {} from step {}", file.string(), trainer_.steps()));
    }

    void say_plan() const {
        const TrainOptions& train = state_.options();
        std::string samples = counted(data_.train.size(), "training sample");
        for (const HeldOut& each : held_out_)
            samples += ", " + counted(each.data.size(), fmt::format("{} sample", each.name));
        say(fmt::format("{}; {} of batch {}", samples, counted(total_, "step"), train.batch));
        if (train.schedule != Schedule::constant && train.schedule_steps.value_or(total_) < total_)
            say(fmt::format(
                "The schedule ends at step {}, and the learning rate then stays as it is",
                *train.schedule_steps));
        for (const Index step : options_.output.trace_steps) {
            if (step > total_)
                say(fmt::format("warning: step {} is never reached, so it is not traced", step));
        }
    }

    void say_progress(Progress& progress, const std::string& score = "") const {
        const Progress::Measures measures{history_.gradient_norm_of(history_.steps()),
                                          state_.tokens};
        if (const auto line =
                progress.next_line(history_.loss, seconds_since_launch(), score, measures))
            say(*line);
    }

    void step(Saver& saver) {
        if (trainer_.steps() + 1 == total_)
            state_.spot_rounds.hasten();  // a finished run is trusted
        const std::vector<Index>& traced = options_.output.trace_steps;
        const Index number = trainer_.steps() + 1;
        if (output_ && std::find(traced.begin(), traced.end(), number) != traced.end()) {
            saver.finish();
            trainer_.find_gradients(data_.train);
            output_->save_trace(state_.trace(), number);
            trainer_.apply_gradients();
        } else {
            trainer_.start_step(data_.train);
        }
        unsaved_ = has_advanced_ = true;
        const StepGoal& goal = engine_.program()->step.goal;
        has_step_memory_ = !goal.traced &&
                           (has_step_memory_ || goal.share.batch == std::min(state_.options().batch,
                                                                             data_.train.size()));
        saver.go_on();
        // Waiting for the first step shows the time limit how long a step takes.
        if (!std::exchange(has_stepped_, true)) trainer_.settle();
        if (!state_.callbacks.after_step) return;
        trainer_.settle();
        call(state_.callbacks.after_step, number, history_.loss.back());
    }

    template <class Callback, class... Arguments>
    void call(const Callback& callback, const Arguments&... arguments) const {
        if (callback) engine_.ranks().agree([&] { callback(arguments...); });
    }

    void end_if_out_of_patience() {
        if (trainer_.steps() >= total_ || !best_.is_out_of_patience()) return;
        total_ = trainer_.steps();
        say(fmt::format("Ending at step {}, since the validation {} has not improved in {}", total_,
                        name_of(state_.options().monitor),
                        counted(state_.options().patience.value_or(0), "validation")));
    }

    bool needs_score(const HeldOut& held) const {
        return !held.scores.ends_at(trainer_.steps()) &&
               (trainer_.steps() >= total_ || due(trainer_.steps(), held.every));
    }

    bool needs_a_score() const {
        return std::any_of(held_out_.begin(), held_out_.end(),
                           [&](const HeldOut& each) { return needs_score(each); });
    }

    bool is_finished() const { return trainer_.steps() >= total_ && !needs_a_score(); }

    std::optional<Score> latest(const Scores& scores) const {
        if (scores.step.empty()) return {};
        return scores.latest.value_or(
            brief_score(state_.objective.model(), scores.loss.back(), scores.accuracy.back()));
    }

    /// The run has the weights of its last step, and has saved them. It takes those of its best
    /// step for as long as scoring them takes, which needs no memory for a second network.
    std::optional<Score> test_score_of(const BestStep& best) {
        if (!data_.test || best.step == trainer_.steps()) return latest(history_.test);
        if (best.checkpoint.empty()) return {};
        require_sound(engine_.ranks(), best.checkpoint);
        const Scores stored = read_record(engine_.ranks(), best.checkpoint).history.test;
        if (stored.ends_at(best.step) && stored.latest) return stored.latest;
        const auto take_last_weights = [&] {
            read_parameters(engine_, output_->newest_checkpoint());
        };
        try {
            read_parameters(engine_, best.checkpoint);
            auto found = state_.objective.score(*data_.test, state_.options().batch);
            take_last_weights();
            return found;
        } catch (const Error& error) {
            if (error.on_all_ranks) take_last_weights();
            throw;
        }
    }

    /// Collective, and the same on every rank. The time limit stops no launch before it has done a
    /// step or an evaluation, since a job that requeues itself would then never end.
    Decision decide(StopMonitor& monitor) {
        const Activity activity("the agreement between two steps");
        const auto decision = static_cast<Decision>(
            engine_.ranks().max(static_cast<Index>(monitor.decide(seconds_since_launch()))));
        if (decision != Decision::time_limit || has_advanced_ || is_finished()) return decision;
        if (!std::exchange(warned_of_limit_, true)) {
            say(
                fmt::format("warning: run.time_limit leaves too little time for one {} and a save, "
                            "so this launch may overrun it; raise the limit",
                            needs_a_score() ? "evaluation" : "step"));
        }
        return Decision::go_on;
    }

    /// An evaluation that is interrupted is done again by the launch that resumes.
    Decision evaluate(StopMonitor& monitor, const HeldOut& held, Progress& progress) {
        trainer_.settle();
        Decision decision = Decision::go_on;
        const auto found = state_.objective.score(held.data, state_.options().batch, [&] {
            decision = decide(monitor);
            return stops(decision);
        });
        if (!found) return decision;
        held.scores.add(trainer_.steps(), *found, held.monitor);
        unsaved_ = has_advanced_ = true;
        call(state_.callbacks.after_evaluation, trainer_.steps(), held.name, *found);
        end_if_out_of_patience();
        // An epoch may be a few steps long, and a line for each would flood the log.
        if (trainer_.steps() >= total_ || seconds_since_launch() >= next_score_line_) {
            say_progress(progress, format_score(*found, held.name));
            if (!needs_a_score()) next_score_line_ = seconds_since_launch() + 0.25;
        }
        return decide(monitor);
    }

    Decision between_steps(StopMonitor& monitor, Saver& saver, Progress& progress) {
        const Index step = trainer_.steps();
        Decision decision = decide(monitor);
        for (const HeldOut& held : held_out_) {
            if (stops(decision) || !needs_score(held)) continue;
            saver.finish();  // an evaluation may need the memory of its copy
            decision = evaluate(monitor, held, progress);
        }
        const double time = seconds_since_launch();
        if (progress.is_due(time)) say_progress(progress);
        if (output_ && time >= next_flush_) {
            output_->flush_metrics();
            next_flush_ = time + 1;
        }
        if (options_.stop_at && step >= *options_.stop_at)
            decision = std::max(decision, Decision::stop_at);
        const bool is_best =
            history_.validation.ends_at(step) && best_.best().value_or(BestStep{-1}).step == step;
        if (decision == Decision::save || (is_best && output_) ||
            due(step, options_.output.checkpoint_every.steps))
            save(saver, has_step_memory_ && !stops(decision) && step < total_);
        return decision;
    }

    /// The loss shows an overflow only in the next step, so the weights are checked here, even in a
    /// run that has no folder.
    void save(Saver& saver, bool may_overlap) {
        trainer_.settle();
        if (std::exchange(unsaved_, false))
            saver.save({best_.steps_to_keep(), is_finished() ? 0 : saver.clean_step()},
                       may_overlap);
    }

    Trainer& trainer_;
    TrainerState& state_;
    Engine& engine_;
    History& history_;
    const Data& data_;
    const FitOptions& options_;
    Index per_epoch_;
    Index validate_every_;
    BestSoFar best_;
    std::vector<HeldOut> held_out_;
    std::shared_ptr<const DigestedData> digested_;
    Index total_ = 0;
    std::optional<RunOutput> output_;
    bool extends_a_finished_run_ = false;
    bool unsaved_ = true;
    bool has_advanced_ = false;  ///< this launch has done a step or a whole evaluation
    bool has_stepped_ = false;
    bool warned_of_limit_ = false;
    bool has_step_memory_ = false;  ///< the back end has allocated all that a plain step needs
    double next_flush_ = 0;
    double next_score_line_ = 0;
};

}  // namespace

FitResult fit(Trainer& trainer, const Data& data, const FitOptions& options,
              const std::function<void()>& begin) {
    const StandardFloatMode mode;
    const StallLimit limit(trainer.state().engine.ranks(), trainer.state().engine.options());
    Fit loop(trainer, data, options);
    loop.prepare(begin);
    try {
        return loop.run();
    } catch (...) {
        trainer.settle();  // the record must match the weights, for a program that goes on
        throw;
    }
}

}  // namespace ganglion
