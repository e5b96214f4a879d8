#include "store/checkpoint.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "comm/gpus.hpp"
#include "runtime/snapshot.hpp"
#include "store/frozen.hpp"
#include "store/run_folder.hpp"
#include "store/weights.hpp"

namespace ganglion {
namespace {

/// Calls body(path, values) for each list in a record's history.
template <class Record, class Body>
void for_each_list(Record& record, Body body) {
    const auto for_scores = [&](const std::string& prefix, auto& scores) {
        body(prefix + "step", scores.step);
        body(prefix + "loss", scores.loss);
        body(prefix + "accuracy", scores.accuracy);
    };
    body("/history/loss", record.history.loss);
    body("/run/seconds", record.history.seconds);
    for_scores("/run/test_", record.history.test);
    if (record.data.validation_digest) for_scores("/run/validation_", record.history.validation);
    if (record.data.validation_digest && has_own_list(record.job.train.monitor))
        body("/run/validation_monitored", record.history.validation.monitored);
}

/// Calls body(group, score) for the latest score of each kind of data.
template <class Record, class Body>
void for_each_latest(Record& record, Body body) {
    body("/run/test_scores", record.history.test.latest);
    body("/run/validation_scores", record.history.validation.latest);
}

// Digests are stored as the signed integers that have their bits.

void store_digests(Contents& contents, const Communicator& ranks, const History& history) {
    std::vector<Index> steps;
    std::vector<Index> states;
    for (const auto& [step, digest] : history.states) {
        steps.push_back(step);
        states.push_back(static_cast<Index>(digest));
    }
    contents.add(ranks, "/run/digests/step", steps);
    contents.add(ranks, "/run/digests/state", states);
    contents.add(ranks, "/run/digests/batch",
                 std::vector<Index>(history.batches.begin(), history.batches.end()));
}

constexpr const char* gradient_norms_path = "/run/gradient_norm";

/// Those that a checkpoint holds itself.
std::vector<SavedArray> own_arrays(const Engine& engine, const OptimizerState& optimizer,
                                   const std::string& frozen_file) {
    std::vector<SavedArray> arrays = state_arrays(engine.parameters(), &optimizer);
    if (!frozen_file.empty())
        std::erase_if(arrays, [](const SavedArray& each) { return is_frozen(*each.parameter); });
    return arrays;
}

}  // namespace

void read_digests(const StoredFile& stored, History& history) {
    if (!stored.has("/run/digests/step")) return;
    const auto steps = stored.tensor("/run/digests/step").read_all<Index>();
    const auto states = stored.tensor("/run/digests/state").read_all<Index>();
    const auto batches = stored.tensor("/run/digests/batch").read_all<Index>();
    if (steps.size() != states.size() || std::ssize(batches) != stored.step)
        throw InputError(stored.path().string() + ":/run/digests has lists of the wrong lengths");
    for (std::size_t i = 0; i < steps.size(); ++i) history.states[steps[i]] = states[i];
    history.batches.assign(batches.begin(), batches.end());
}

RunRecord record_in(const StoredFile& stored) {
    RunRecord record{stored.job(),
                     stored.data(),
                     {},
                     stored.arithmetic,
                     stored.digest_attribute("/run", "init_digest")};
    for_each_list(record, [&]<class Value>(const std::string& path, std::vector<Value>& values) {
        values = stored.tensor(path).read_all<Value>();
    });
    for_each_latest(record, [&](const char* group, std::optional<Score>& score) {
        score = read_score(stored, group);
    });
    const History& history = record.history;
    const auto is_ragged = [](const Scores& scores) {
        return scores.loss.size() != scores.step.size() ||
               scores.accuracy.size() != scores.step.size();
    };
    if (history.steps() != stored.step || std::ssize(history.seconds) != stored.step ||
        is_ragged(history.test) || is_ragged(history.validation) ||
        history.validation.values(record.job.train.monitor).size() !=
            history.validation.step.size()) {
        throw InputError(fmt::format("{} is at step {}, but its history has another length",
                                     stored.path().string(), stored.step));
    }
    record.history.batches.assign(stored.step, 0);
    read_digests(stored, record.history);
    if (stored.has(gradient_norms_path))
        record.history.gradient_norms = stored.tensor(gradient_norms_path).read_all<float>();
    return record;
}

Digest state_digest_in(const StoredFile& checkpoint) {
    Digest sum = 0;
    for (const std::string& path : checkpoint.tensors()) {
        if (!is_in_state(path)) continue;
        const StoredTensor tensor = checkpoint.tensor(path);
        if (tensor.element() == Element::float32)
            sum += weight_in_state(path) * tensor.digest().value_or(0);
    }
    return sum;
}

Contents checkpoint_contents(const Engine& engine, const OptimizerState& optimizer,
                             const RunRecord& record, const std::string& frozen_file) {
    const Communicator& ranks = engine.ranks();
    Contents contents =
        common_contents(engine, checkpoint_format, record.job, record.data, record.history.steps());
    contents.groups.emplace_back("/optimizer");
    if (record.init_digest)
        contents.attributes.push_back({"/run", "init_digest", *record.init_digest});
    for_each_list(record, [&](const std::string& path, const auto& values) {
        contents.add(ranks, path, values);
    });
    for_each_latest(record, [&](const char* group, const std::optional<Score>& score) {
        if (score) store_score(contents, ranks, group, *score);
    });
    store_digests(contents, ranks, record.history);
    if (!record.history.gradient_norms.empty())
        contents.add(ranks, gradient_norms_path, record.history.gradient_norms);
    if (!frozen_file.empty()) {
        contents.linked_file = frozen_file;
        for (const Entry& entry : frozen_contents(engine).entries)
            contents.linked_paths.push_back(entry.path);
    } else if (!engine.pretrained().empty()) {
        contents.add(ranks, pretrained_path, engine.pretrained());
    }
    store_preparation(contents, ranks, record.data);
    for (const GraphNode& layer : engine.graph().layers) {
        if (!layer.ghost()) continue;
        const GhostWindows windows = GhostWindows::of(layer);
        contents.add(ranks, layer_path(layer, "inputs"), {windows.blocks, windows.widest()},
                     window_table(windows));
        contents.add(ranks, layer_path(layer, "block_start"), block_starts(windows));
    }
    for (const auto& [path, parameter, shard] : own_arrays(engine, optimizer, frozen_file))
        contents.entries.push_back(parameter_entry(path, *parameter, shard));
    return contents;
}

std::optional<Contents> copied_checkpoint_contents(const Engine& engine,
                                                   const OptimizerState& optimizer,
                                                   const RunRecord& record,
                                                   const std::string& frozen_file) {
    constexpr double spare_bytes = 256 << 20;  // for what CUDA and NCCL allocate meanwhile
    const std::vector<SavedArray> arrays = own_arrays(engine, optimizer, frozen_file);
    const double bytes = static_cast<double>(Snapshot::floats_for(arrays)) * sizeof(float);
    if (!gpus_have_room(engine.ranks(), bytes + spare_bytes)) return {};
    std::shared_ptr<const Snapshot> copy;
    engine.ranks().agree([&] { copy = std::make_shared<Snapshot>(engine.backend(), arrays); });
    Contents contents = checkpoint_contents(engine, optimizer, record, frozen_file);
    const std::span entries = std::span(contents.entries).last(arrays.size());
    for (std::size_t i = 0; i < arrays.size(); ++i) {
        entries[i].produce = [copy, i, parameter = arrays[i].parameter](const Entry::Sink& sink) {
            copy->read(i, [&](Range rows, std::span<float> values) {
                sink(slab_of(*parameter, rows), values.data());
            });
        };
    }
    return contents;
}

std::optional<std::string> find_damage(const Communicator& ranks, const Path& file) {
    std::string damage;
    const auto attempt = [&](const std::function<void()>& work) {
        try {
            if (damage.empty()) work();
        } catch (const ForeignFile&) {
            throw;
        } catch (const InputError& error) {
            damage = error.what();
        }
    };
    ranks.on_first_rank([&] {
        // This is outside the attempt, because lacking the permission to read a file is no damage.
        is_hdf5(file);
        attempt([&] { StoredFile(file).require_checkpoint(); });
    });
    ranks.broadcast(damage, 0);
    attempt([&] {
        const std::vector<std::string> paths = damaged_tensors(ranks, file);
        if (!paths.empty())
            throw InputError(fmt::format("{}:{} fails its digest", file.string(), join(paths)));
        ranks.on_first_rank([&] { record_in(StoredFile(file)); });
    });
    return damage.empty() ? std::nullopt : std::optional(damage);
}

void require_sound(const Communicator& ranks, const Path& file) {
    if (const auto damage = find_damage(ranks, file))
        throw on_all_ranks(InputError("not a sound checkpoint: " + *damage));
}

RunRecord read_record(const Communicator& ranks, const Path& file) {
    RunRecord record;
    ranks.agree([&] { record = record_in(StoredFile(file)); });
    return record;
}

void read_parameters(Engine& engine, const Path& file, const OptimizerState* optimizer) {
    engine.ranks().agree([&] {
        const StoredFile input(file);
        if (input.text_attribute("/run", "math") == "fast") engine.mark_inexact();
        engine.set_pretrained(pretrained_in(input));
        for (const auto& [path, parameter, shard] : state_arrays(engine.parameters(), optimizer))
            read_rows(shaped_tensor(input, path, parameter->shape()), *parameter, shard);
    });
}

Network read_network(const Context& context, const Path& file, const Job& job,
                     const RunOptions& run) {
    Network network = blank_network(context, job.model, run, job.init.seed);
    read_parameters(network.engine(), file);
    network.engine().set_origin({job.init.seed, file});
    return network;
}

}  // namespace ganglion
