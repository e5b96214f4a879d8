#include "compare/replay.hpp"

#include <fmt/format.h>
#include <ganglion/float_mode.hpp>

#include "base/paths.hpp"
#include "base/text.hpp"
#include "comm/stall_limit.hpp"
#include "compare/state_search.hpp"
#include "data/data_files.hpp"
#include "job/job_paths.hpp"
#include "job/names.hpp"
#include "job/validate.hpp"
#include "machine/machine.hpp"
#include "output/progress.hpp"
#include "store/weights.hpp"
#include "train/job_setup.hpp"
#include "train/stopping.hpp"

namespace ganglion {
namespace {

/// The run's job in another layout, without what only scoring and writing need. Its data is
/// prepared as the run's was.
Job job_to_replay(const Context& context, const StoredRun& run,
                  const std::vector<std::string>& overrides) {
    Job job = run.record.job;
    context.communicator().agree([&] {
        if (StoredFile(run.newest()).text_attribute("/run", "math") == "fast")
            throw InputError(
                run.place.string() +
                " cannot be replayed: run.math = \"fast\" does not give the same bits");
        if (const Index own = arithmetic_version(job.model.precision);
            run.record.arithmetic != own) {
            throw InputError(
                fmt::format("{} has arithmetic version {}, and this release has {}; replay it with "
                            "the release that made it",
                            run.place.string(), run.record.arithmetic, own));
        }
        for (const std::string& setting : overrides) {
            if (setting.starts_with("run.math") ||
                !(setting.starts_with("run.") || setting.starts_with("data.")))
                throw InputError(
                    fmt::format("--set {}: a replay can change only the layout in [run], and "
                                "where [data] is found",
                                setting));
        }
        job.run = {};
        job.fit = {};
        job = with_overrides(job, run.newest().string() + ":job", overrides);
    });
    job.file.clear();
    job.data.test = job.data.validation = {};
    job.train.patience.reset();
    job.fit.output.digest_every = 0;
    job.fit.from = run.newest();
    return job;
}

Data data_to_replay(const Context& context, const StoredRun& run, const Job& job) {
    if (job.data.train.x.empty() && job.data.synthetic == 0) {
        throw on_all_ranks(InputError(
            run.place.string() +
            " was trained on data from a program, and names no file; give --set data.train=FILE"));
    }
    return prepare_job(context, job);
}

}  // namespace

/// One replay.
class Replayer::Pass {
public:
    Pass(const Replayer& source, Index from, Index to)
        : source_(source), result_{.from = starting_step(from, to), .to = to} {
        state_.objective.check(source.train(), state_.options().augment);
        if (digested_->whole != run_.record.data.digest.value_or(digested_->whole)) {
            has_other_data_ = true;
            context_.say("warning: the training data has another digest than the run's");
        }
        if (run_.checkpoints.contains(result_.from) && result_.from > 0) {
            const Path& file = run_.checkpoints.at(result_.from);
            require_sound(context_.communicator(), file);
            state_.record.job.init.file.clear();  // what that file holds by now does not matter
            state_.restore(file);
        } else {
            begin_from_nothing();
        }
        result_.machine = fmt::format(
            "{}: {} x {}, {} back end ({})", host_name(), counted(context_.ranks(), "rank"),
            counted(state_.engine.options().threads, "thread"),
            ganglion::name_of(state_.engine.options().backend), state_.engine.backend().target());
        context_.communicator().broadcast(result_.machine, 0);
    }

    Replay run(Index first_listed, std::map<Index, Digest>* states) {
        context_.say(fmt::format("Replaying {} from step {} to step {} on {}", run_.place.string(),
                                 result_.from, result_.to, result_.machine));
        Progress progress({result_.to, state_.options().batch, source_.train().size()},
                          result_.from, seconds_since_launch());
        for (Index step = result_.from;;) {
            if (states != nullptr && step >= first_listed) (*states)[step] = state_digest();
            if (!check_state(step) || step == result_.to) break;
            if (!check_batch(++step)) break;
            setup_.trainer.start_step(source_.train());
            setup_.trainer.settle();
            if (!check_loss(step)) break;
            if (!progress.is_due(seconds_since_launch())) continue;
            if (const auto line =
                    progress.next_line(state_.record.history.loss, seconds_since_launch()))
                context_.say(*line);
        }
        return result_;
    }

private:
    Digest state_digest() const { return state_.engine.state_digest(state_.optimizer); }

    bool still_exists(const Path& file) const {
        std::error_code gone;
        return context_.communicator().max(std::filesystem::exists(file, gone) ? 0 : 1) == 0;
    }

    /// The first weights stand in for a checkpoint of step 0, unless their file is gone or has
    /// changed.
    Index starting_step(Index from, Index to) const {
        const auto later = run_.checkpoints.upper_bound(from);
        if (later != run_.checkpoints.begin()) return std::prev(later)->first;
        const Path& init = run_.record.job.init.file;
        if (init.empty()) return 0;
        const std::optional<Digest> held = weights_digest(context_.communicator(), init);
        if (held && *held == run_.record.init_digest.value_or(*held)) return 0;
        const std::string cause =
            fmt::format("{} no longer has the run's first weights", init.string());
        if (later->first >= to)
            throw on_all_ranks(InputError(
                fmt::format("{}, and there is no checkpoint from before step {}", cause, to)));
        context_.say(fmt::format("warning: {}, so the steps up to {} cannot be replayed", cause,
                                 later->first));
        return later->first;
    }

    void begin_from_nothing() {
        state_.record.data = run_.record.data;
        if (state_.options().class_weights.balanced)
            state_.objective.last().set_class_weights(run_.record.data.class_weights);
        if (run_.checkpoints.contains(0))
            return read_parameters(state_.engine, run_.checkpoints.at(0));
        setup_.load_first_weights();
    }

    bool differs(Index step, const std::string& cause) {
        result_.first_step = std::max<Index>(step, 1);
        result_.cause = cause;
        // An older run has no digests of its batches to clear the data of suspicion.
        result_.data_differs |= has_other_data_ && step > 0 && recorded_.batches[step - 1] == 0;
        if (result_.data_differs || !result_.confirmed_state ||
            *result_.confirmed_state + 1 >= step)
            return false;
        result_.cause += fmt::format("; the last digest that agrees is that of step {}",
                                     *result_.confirmed_state);
        return false;
    }

    bool check_batch(Index step) {
        const std::span<const Index> samples = state_.batches.of(step, source_.train().size());
        state_.record_batch(source_.train(), samples);
        const Digest found = state_.record.history.batches.back();
        const Digest expected = recorded_.batches[step - 1];
        if (expected == 0 || found == expected) return true;
        result_.data_differs = true;
        const std::optional<Index> place = changed_place(found, expected, std::ssize(samples));
        return differs(step, place ? source_.name_of(samples[*place]) + " is not what the run read"
                                   : "several samples of the batch are not what the run read");
    }

    bool check_loss(Index step) {
        const float found = state_.record.history.loss.back();
        const float expected = recorded_.loss[step - 1];
        return bits_of(found) == bits_of(expected) ||
               differs(step, fmt::format("the run's loss is {:.9g}, and should be {:.9g}", expected,
                                         found));
    }

    bool check_state(Index step) {
        const auto expected = recorded_.states.find(step);
        if (expected == recorded_.states.end()) return true;
        // A run that is going on may have removed a checkpoint since.
        const bool is_saved =
            run_.checkpoints.contains(step) && still_exists(run_.checkpoints.at(step));
        // The values of a checkpoint are compared too, since they may not be those of its digests.
        if (is_saved && step > result_.from)
            result_.first = compare_with_checkpoint(state_, run_.checkpoints.at(step));
        if (!result_.first && state_digest() == expected->second) {
            if (step > result_.from || !is_saved) ++result_.states;
            result_.confirmed_state = step;
            result_.state_digest = expected->second;
            return true;
        }
        if (!result_.first && still_exists(run_.newest()))
            result_.first = find_flipped_bit(state_, expected->second, run_.newest());
        return differs(step, result_.first ? describe_wrong_element(*result_.first)
                             : step == 0
                                 ? "the run did not start from the weights that its job gives"
                                 : "the parameters or the optimiser's state have another digest");
    }

    const Replayer& source_;
    const Context& context_ = source_.context_;
    const StoredRun& run_ = source_.run_;
    const History& recorded_ = run_.record.history;
    Replay result_;
    JobSetup setup_{context_, source_.job_, source_.train()};
    TrainerState& state_ = setup_.trainer.state();
    std::shared_ptr<const DigestedData> digested_ = state_.digest_samples(source_.train());
    bool has_other_data_ = false;
};

Replayer::Replayer(const Context& context, const StoredRun& run,
                   const std::vector<std::string>& overrides, const ReplayLoader& load)
    : context_(context),
      run_(run),
      job_(job_to_replay(context, run, overrides)),
      data_(load ? load(job_) : data_to_replay(context, run, job_)) {}

Replay Replayer::replay(Index from, Index to, std::map<Index, Digest>* states) const {
    const StallLimit limit(context_.communicator(), job_.run);
    return Pass(*this, from, to).run(from, states);
}

std::vector<Index> Replayer::batch_of(Index step) const {
    Batches batches(job_.train.batch, job_.train.shuffle, job_.init.seed);
    const std::span<const Index> samples = batches.of(step, train().size());
    return {samples.begin(), samples.end()};
}

std::string Replayer::name_of(Index sample) const {
    std::vector<std::string> files;
    for (const Path& array : files_of(train())) {
        const std::string file = file_and_member(array).first;
        if (files.empty() || files[0] != file) files.push_back(file);
    }
    return fmt::format("sample {} of {}", train().row(sample), join(files, " and "));
}

StoredRun open_run(const Context& context, const Path& place) {
    std::optional<StoredRun> run;
    context.communicator().agree([&] { run.emplace(place); });
    // A run that is going on may save between the moments at which two ranks look.
    context.communicator().require_same(
        fmt::format("step {} of {}", run.value().steps(), place.string()));
    for (const std::string& cause : run.value().unreadable)
        context.say("warning: left out: " + cause);
    return std::move(run).value();
}

Replay replay(const Context& context, const Path& run, const ReplayOptions& options) {
    return replay(context, run, options, {});
}

Replay replay(const Context& context, const Path& run, const ReplayOptions& options,
              const ReplayLoader& load) {
    const StandardFloatMode mode;
    const StoredRun stored = open_run(context, run);
    const Index to = options.to.value_or(stored.steps());
    context.communicator().agree([&] {
        if (stored.steps() == 0) throw InputError(run.string() + " has no step to replay");
        check_between("--to", to, 1, stored.steps());
        check_between("--from", options.from.value_or(0), 0, to);
    });
    return Replayer(context, stored, options.overrides, load)
        .replay(std::min(options.from.value_or(0), to - 1), to);
}

}  // namespace ganglion
