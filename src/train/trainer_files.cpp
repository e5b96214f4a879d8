// What a Trainer writes to files, and reads back.

#include <fmt/format.h>

#include "base/clock.hpp"
#include "base/paths.hpp"
#include "base/text.hpp"
#include "hdf5/output_file.hpp"
#include "job/job_keys.hpp"
#include "job/job_paths.hpp"
#include "output/finite_state.hpp"
#include "store/output_guard.hpp"
#include "store/stored_paths.hpp"
#include "store/trace.hpp"
#include "store/weights.hpp"
#include "train/trainer_state.hpp"

namespace ganglion {
namespace {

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
    compare("data.validation", before.validation_digest, after.validation_digest);
    return changes;
}

/// A job that names no first weights goes on from any. One that does must name the same weights,
/// under any file name. If the file is gone, only its name can be compared.
std::optional<std::string> take_first_weights(const Communicator& ranks, const RunRecord& stored,
                                              const Path& checkpoint, InitOptions& init) {
    const InitOptions& earlier = stored.job.init;
    if (ranks.max(init.file.empty() || is_same_file(init.file, checkpoint) ? 1 : 0) > 0) {
        init.file = earlier.file;
        init.skip = earlier.skip;
        init.data = earlier.data;
        return {};
    }
    // A checkpoint that lacks the digest cannot tell whether its file has changed since.
    const auto before =
        stored.init_digest ? stored.init_digest : weights_digest(ranks, earlier.file);
    const auto after = weights_digest(ranks, init.file);
    if (!before || !after) return {};
    const Path named = std::exchange(init.file, earlier.file);
    if (before == after) return {};
    return fmt::format(
        "train.init names {}, which has other weights than the run started from (to go on "
        "regardless, leave train.init out)",
        named.string());
}

/// A job that does not say how long its schedule is keeps the length that the run has had.
void take_schedule_length(RunRecord& stored, TrainOptions& train) {
    std::optional<Index>& length = stored.job.train.schedule_steps;
    // A step schedule needs no end, and one that it has not yet passed has had no effect.
    if (train.schedule == Schedule::step && !train.schedule_steps &&
        length >= stored.history.steps())
        length.reset();
    if (!train.schedule_steps) train.schedule_steps = length;
    if (!length && (stored.history.steps() == 0 || train.schedule_steps >= stored.history.steps()))
        length = train.schedule_steps;
}

}  // namespace

void TrainerState::note_origin(const Job& job) {
    record.job.file = job.file;
    record.job.paths_as_given.insert(job.paths_as_given.begin(), job.paths_as_given.end());
}

Contents TrainerState::trace() const { return trace_contents(engine, record, traced_rows); }

Contents TrainerState::linked_checkpoint(const std::string& frozen_file) const {
    return checkpoint_contents(engine, optimizer, record, frozen_file);
}

void TrainerState::save(const Path& file, std::vector<Path> inputs) const {
    const Communicator& ranks = engine.ranks();
    ranks.on_first_rank([&] {
        Job job = record.job;
        job.init.file
            .clear();  // a checkpoint may take the place of the one that it was loaded from
        for (const Path& each : inputs_of(job)) inputs.push_back(each);
        inputs.insert(inputs.end(), files_read.begin(), files_read.end());
        guard_output(file, OutputKind::checkpoint, inputs);
    });
    Contents contents = checkpoint();
    require_finite_state(ranks, contents, steps());
    store_path_starts(contents, ranks, record.job, std::filesystem::absolute(file).parent_path());
    write_file(ranks, file, contents);
}

void TrainerState::restore(const Path& sound_checkpoint) {
    RunRecord stored = read_record(engine.ranks(), sound_checkpoint);
    Job job = record.job;
    take_schedule_length(stored, job.train);
    const auto other_weights =
        take_first_weights(engine.ranks(), stored, sound_checkpoint, job.init);
    job.paths_as_given.merge(stored.job.paths_as_given);
    if (!record.data.digest) job.data = stored.job.data;
    std::vector<std::string> changes = result_changes(stored.job, job);
    if (other_weights) changes.push_back(*other_weights);
    for (std::string& change : data_changes(stored.data, record.data))
        changes.push_back(std::move(change));
    if (!changes.empty()) {
        throw on_all_ranks(InputError(fmt::format(
            "{} cannot be continued: {}. Only train.steps, train.epochs, train.patience, [run] and "
            "[output] may change; to start a new run from its weights, set train.init",
            sound_checkpoint.string(), join(changes, "; "))));
    }
    if (const Index own = arithmetic_version(job.model.precision); stored.arithmetic != own) {
        engine.context().say(fmt::format(
            "warning: {} has arithmetic version {} and this release has {}, so the bits will "
            "differ from those of an unbroken run",
            sound_checkpoint.string(), stored.arithmetic, own));
    }
    read_parameters(engine, sound_checkpoint, &optimizer);
    record.job = job;
    record.init_digest = stored.init_digest;
    if (!record.data.digest) record.data = stored.data;
    if (options().class_weights.balanced)
        objective.last().set_class_weights(record.data.class_weights);
    record.history = std::move(stored.history);
    has_new_state = true;
    spot_rounds.hasten();
    seconds_offset = (steps() > 0 ? record.history.seconds.back() : 0) - now();
}

}  // namespace ganglion
