#include "train/training.hpp"

#include <fmt/format.h>

#include "base/clock.hpp"
#include "base/text.hpp"
#include "job/job_keys.hpp"
#include "job/validate.hpp"
#include "partition/costs.hpp"
#include "store/trace.hpp"
#include "train/memory.hpp"
#include "train/optimizer.hpp"

namespace ganglion {
namespace {

Job job_of(const Engine& engine, TrainOptions options, bool own_loss) {
    engine.ranks.agree([&] {
        validate(options);
        if (options.loss == LossKind::custom && !own_loss)
            throw SettingError("train.loss", "= \"custom\" needs a program that supplies its Loss");
    });
    require_room(engine.ranks, engine.model, engine.run, 1,
                 parameter_copies(options, engine.run, false) - 1);
    if (own_loss) options.loss = LossKind::custom;
    return {engine.model.model, {}, engine.init, resolved(options), engine.run};
}

std::vector<std::string> data_changes(const DataRecord& before, const DataRecord& after) {
    std::vector<std::string> changes;
    if (!before.digest || !after.digest) return changes;
    const auto compare = [&](const char* key, std::optional<Digest> a, std::optional<Digest> b) {
        const auto shown = [](auto digest) { return digest ? format_digest(*digest) : "none"; };
        if (a != b)
            changes.push_back(
                fmt::format("the digest of {} changes from {} to {}", key, shown(a), shown(b)));
    };
    compare("data.train", before.digest, after.digest);
    compare("data.test", before.test_digest, after.test_digest);
    return changes;
}

}  // namespace

void require_room(const Communicator& ranks, const Graph& model, const RunOptions& run, Index batch,
                  Index copies) {
    const int group = group_size(run, ranks.size());
    require_training_memory(ranks, model, run,
                            rank_bytes(model, place(model, group, run.conv_split),
                                       ranks.rank() % group, batch, copies));
}

Training::Training(Engine& network, const TrainOptions& options, std::unique_ptr<Loss> loss)
    : engine(network),
      record{job_of(engine, options, loss != nullptr), {}, {}},
      descent(engine, record.job.train, std::move(loss)),
      seconds_offset(-now()) {}

void Training::attach(const Data& data) {
    descent.objective.check(data.train);
    if (data.test) descent.objective.check(*data.test);
    const Digest digest = data.train.digest();
    for (const Digest other : engine.ranks.all_gather(digest)) {
        if (other != digest)
            throw on_all_ranks(InputError("the ranks have read different training data"));
    }
    record.job.data = data.options;
    record.data = {digest, data.test ? std::optional(data.test->digest()) : std::nullopt,
                   descent.objective.has_classes(data.train), data.train.scaling(),
                   data.train.names()};
}

Index Training::plan_length(const FitOptions& fit, Index samples) {
    const Index total =
        fit.steps.value_or(fit.epochs.value_or(1) * descent.batches.per_epoch(samples));
    if (!options().schedule_steps && total > 0) record.job.train.schedule_steps = total;
    return total;
}

void Training::note_step(float loss) {
    record.history.loss.push_back(loss);
    record.history.seconds.push_back(now() + seconds_offset);
}

void Training::step(const Dataset& data) { note_step(descent.step(data, steps() + 1)); }

void Training::find_gradients(const Dataset& data) {
    note_step(descent.find_gradients(data, steps() + 1));
    rows_.clear();
    for (const Index sample : descent.batches.of(steps(), data.size()))
        rows_.push_back(data.row(sample));
}

Contents Training::trace() const { return trace_contents(engine, record, rows_); }

void Training::restore(const Path& sound_checkpoint) {
    RunRecord stored = read_record(engine.ranks, sound_checkpoint);
    Job job = record.job;
    if (!job.train.schedule_steps) job.train.schedule_steps = stored.job.train.schedule_steps;
    if (!stored.job.train.schedule_steps)
        stored.job.train.schedule_steps = job.train.schedule_steps;
    // The first weights are about to be replaced, so only a job that names others is a change.
    if (job.init.file.empty() || job.init.file == sound_checkpoint) {
        job.init.file = stored.job.init.file;
        job.init.skip = stored.job.init.skip;
    }
    if (!record.data.digest) job.data = stored.job.data;
    std::vector<std::string> changes = result_changes(stored.job, job);
    for (std::string& change : data_changes(stored.data, record.data))
        changes.push_back(std::move(change));
    if (!changes.empty()) {
        throw on_all_ranks(InputError(fmt::format(
            "{} cannot be continued: {}. Only train.steps, train.epochs, [run] and [output] may "
            "change; to start a new run from its weights, set train.init",
            sound_checkpoint.string(), join(changes, "; "))));
    }
    if (stored.arithmetic != arithmetic_version) {
        engine.context.say(fmt::format(
            "warning: {} has arithmetic version {} and this release has {}, so the bits will "
            "differ from those of an unbroken run",
            sound_checkpoint.string(), stored.arithmetic, arithmetic_version));
    }
    read_parameters(engine, sound_checkpoint, state_slots(job.train));
    record.job = job;
    if (!record.data.digest) record.data = stored.data;
    record.history = std::move(stored.history);
    seconds_offset = (steps() > 0 ? record.history.seconds.back() : 0) - now();
}

}  // namespace ganglion
