#include "train/fit.hpp"

#include <fmt/format.h>

#include "base/clock.hpp"
#include "base/text.hpp"
#include "comm/stall_limit.hpp"
#include "hdf5/output_file.hpp"
#include "job/validate.hpp"
#include "partition/costs.hpp"
#include "runtime/ownership.hpp"
#include "train/metrics.hpp"
#include "train/progress.hpp"
#include "train/stopping.hpp"

namespace ganglion {
namespace {

bool due(Index step, Index every) { return every > 0 && step > 0 && step % every == 0; }

class Launch {
public:
    Launch(Training& training, const Data& data, const FitOptions& options)
        : training_(training),
          engine_(training.engine),
          history_(training.record.history),
          data_(data),
          options_(options),
          per_epoch_(training.descent.batches.per_epoch(data.train.size())) {}

    void prepare(const std::function<void()>& begin) {
        engine_.ranks.agree([&] {
            validate(options_, engine_.model);
            check_between("--stop-at", options_.stop_at.value_or(0), 0,
                          std::numeric_limits<Index>::max());
            if (options_.output.dir.empty() &&
                (options_.resume || !options_.output.trace_steps.empty()))
                throw SettingError("output.dir", "is needed to resume or to trace");
        });
        training_.attach(data_);
        training_.record.job.fit = options_;
        if (!options_.output.dir.empty())
            folder_.emplace(engine_.ranks, options_.output.dir, options_.resume);
        const bool resumed = options_.resume && folder_ && resume(*folder_);
        if (!resumed && !options_.from.empty()) {
            continue_from(options_.from);
        } else if (!resumed && begin) {
            begin();
        }
        total_ = training_.plan_length(options_, data_.train.size());
        say_ownership(engine_);
        say_plan();
    }

    FitResult run() {
        Watch watch(engine_.ranks, folder_ ? &*folder_ : nullptr, options_, checkpoint_bytes());
        Progress progress(engine_.context, history_, total_, training_.options().batch,
                          data_.train.size());
        engine_.ranks.on_first_rank([&] {
            if (folder_) metrics_.emplace(folder_->metrics(), training_.record, per_epoch_);
        });
        Verdict verdict = between_steps(watch, progress);
        while (!stops(verdict) && history_.steps() < total_) {
            step();
            verdict = between_steps(watch, progress);
        }
        progress.report();
        save(watch);
        const bool finished = history_.steps() >= total_ && !needs_test();
        if (folder_) folder_->stopped();
        if (!finished) {
            engine_.context.say(fmt::format("Stopped after step {} of {} by {}{}", history_.steps(),
                                            total_, cause_of(verdict),
                                            folder_ ? "; continue with --resume" : ""));
        }
        return {finished,
                history_.steps(),
                history_.loss.empty() ? std::nullopt : std::optional(history_.loss.back()),
                latest_test(),
                engine_.digest(),
                checkpoint_};
    }

private:
    /// From the newest sound checkpoint in the folder, if it has any at all.
    bool resume(RunFolder& folder) {
        std::vector<Path> damaged;
        std::vector<std::string> causes;
        for (const Path& file : folder.checkpoints()) {
            if (const auto damage = find_damage(engine_.ranks, file)) {
                damaged.push_back(file);
                causes.push_back(*damage);
                continue;
            }
            training_.restore(file);
            for (const std::string& cause : causes) {
                engine_.context.say(
                    "warning: falling back from a damaged checkpoint, kept as "
                    "*.damaged: " +
                    cause);
            }
            engine_.context.say(
                fmt::format("Resuming from {} at step {}", file.string(), history_.steps()));
            folder.set_aside(damaged);
            folder.tidy(options_.output.keep);
            checkpoint_ = file;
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
        engine_.ranks.agree([&] { file = checkpoint_in(place); });
        require_sound(engine_.ranks, file);
        training_.restore(file);
        engine_.context.say(
            fmt::format("Continuing {} from step {}", file.string(), history_.steps()));
    }

    void say_plan() const {
        const TrainOptions& train = training_.options();
        const Context& context = engine_.context;
        context.say(fmt::format("{}{}; {} of batch {}",
                                counted(data_.train.size(), "training sample"),
                                data_.test ? ", " + counted(data_.test->size(), "test sample") : "",
                                counted(total_, "step"), train.batch));
        if (train.schedule != Schedule::constant &&
            total_ > train.schedule_steps.value_or(total_)) {
            context.say(
                fmt::format("warning: the schedule ends at step {}, and past it the rate stays put",
                            train.schedule_steps.value_or(0)));
        }
        for (const Index step : options_.output.trace_steps) {
            if (step > total_)
                context.say(fmt::format("warning: step {} is never reached, so not traced", step));
        }
    }

    double checkpoint_bytes() const {
        Index weights = 0;
        for (const GraphNode& layer : engine_.model.layers) weights += weight_count(layer);
        return static_cast<double>(weights) *
               static_cast<double>(sizeof(float) * (1 + state_slots(training_.options()).size()));
    }

    void step() {
        const std::vector<Index>& traced = options_.output.trace_steps;
        const Index number = history_.steps() + 1;
        unsaved_ = true;
        try {
            if (!folder_ || std::find(traced.begin(), traced.end(), number) == traced.end())
                return training_.step(data_.train);
            training_.find_gradients(data_.train);
        } catch (const RunError&) {
            if (metrics_) metrics_->catch_up();  // the way to the failure is worth seeing
            throw;
        }
        write_file(engine_.ranks, folder_->file("trace", number), training_.trace());
        training_.apply_gradients();
    }

    bool needs_test() const {
        return data_.test && !history_.tested() &&
               (history_.steps() >= total_ ||
                due(history_.steps(), options_.output.eval_every.value_or(per_epoch_)));
    }

    std::optional<Score> latest_test() const {
        if (history_.test_step.empty()) return {};
        const double accuracy = history_.test_accuracy.back();
        return Score{history_.test_loss.back(),
                     std::isnan(accuracy) ? std::nullopt : std::optional(accuracy)};
    }

    /// An evaluation that is interrupted is done again by the launch that resumes.
    Verdict test(Watch& watch, const Dataset& data) {
        Verdict verdict = Verdict::go_on;
        const auto score = training_.descent.objective.score(data, training_.options().batch, [&] {
            verdict = watch.poll();
            return stops(verdict);
        });
        if (!score) return verdict;
        history_.test_step.push_back(history_.steps());
        history_.test_loss.push_back(score->loss);
        history_.test_accuracy.push_back(score->accuracy.value_or(std::nan("")));
        unsaved_ = true;
        return verdict;
    }

    Verdict between_steps(Watch& watch, Progress& progress) {
        const Index step = history_.steps();
        Verdict verdict = watch.poll();
        if (!stops(verdict) && data_.test && needs_test()) {
            verdict = test(watch, *data_.test);
            // An epoch may be a few steps long, and a line for each would flood the log.
            if (history_.tested() && (step >= total_ || now() >= next_test_line_)) {
                progress.report(latest_test());
                next_test_line_ = now() + 0.25;
            }
        }
        progress.tick();
        if (metrics_ && now() >= next_flush_) {
            metrics_->catch_up();
            next_flush_ = now() + 1;
        }
        if (options_.stop_at && step >= *options_.stop_at)
            verdict = std::max(verdict, Verdict::stop_at);
        if (verdict == Verdict::save || due(step, options_.output.checkpoint_every.steps))
            save(watch);
        return verdict;
    }

    void save(Watch& watch) {
        const double began = now();
        if (!folder_) return;
        if (unsaved_) {
            checkpoint_ = folder_->file("checkpoint", history_.steps());
            write_file(engine_.ranks, checkpoint_, training_.checkpoint());
            folder_->tidy(options_.output.keep);
            watch.saved(began);
            unsaved_ = false;
        }
        engine_.ranks.on_first_rank([&] {
            if (metrics_) metrics_->catch_up();
        });
    }

    Training& training_;
    Engine& engine_;
    History& history_;
    const Data& data_;
    const FitOptions& options_;
    Index per_epoch_;
    Index total_ = 0;
    std::optional<RunFolder> folder_;
    std::optional<Metrics> metrics_;
    Path checkpoint_;
    bool unsaved_ = true;
    double next_flush_ = 0;
    double next_test_line_ = 0;
};

}  // namespace

FitResult fit(Training& training, const Data& data, const FitOptions& options,
              const std::function<void()>& begin) {
    const StallLimit limit(training.engine.ranks, training.engine.run);
    Launch launch(training, data, options);
    launch.prepare(begin);
    return launch.run();
}

}  // namespace ganglion
