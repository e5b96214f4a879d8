#include <charconv>
#include <cmath>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "backend/random.hpp"
#include "base/spelling.hpp"
#include "base/text.hpp"
#include "data/array.hpp"
#include "data/categories.hpp"
#include "data/checks.hpp"
#include "data/files.hpp"
#include "data/gaps.hpp"
#include "data/named.hpp"
#include "data/scaling.hpp"
#include "job/graph.hpp"

namespace ganglion {
namespace {

SharedArray random_array(const std::vector<Index>& shape, const RandomStream& stream) {
    std::vector<float> values(checked_size("data.synthetic", shape, sizeof(float)));
    for (Index row = 0; row < shape[0]; ++row)
        stream.uniform(row, {0, shape[1]}, 1, &values[row * shape[1]]);
    return hold("data.synthetic", shape, std::move(values));
}

SharedArray random_numbers(const std::vector<Index>& shape, Index bound,
                           const RandomStream& stream) {
    std::vector<float> values(checked_size("data.synthetic", shape, sizeof(float)));
    const Index width = std::ssize(values) / shape[0];
    for (Index i = 0; i < std::ssize(values); ++i)
        values[i] = static_cast<float>(stream.below(bound, i / width, i % width));
    return hold("data.synthetic", shape, std::move(values));
}

Dataset synthetic(const Job& job, const ModelInterface& model) {
    const Index samples = job.data.synthetic;
    auto seed = static_cast<std::uint64_t>(job.init.seed);
    const auto inputs = [&](Shape shape, Index vocabulary) {
        const RandomStream stream(seed, Purpose::synthetic_input);
        return vocabulary > 0 ? random_numbers({samples, shape.size()}, vocabulary, stream)
                              : random_array({samples, shape.size()}, stream);
    };
    const auto targets = [&](const ModelInterface& one) {
        const RandomStream stream(seed, Purpose::synthetic_target);
        const Index columns = one.columns_per_sample();
        return one.loss == LossKind::cross_entropy
                   ? random_numbers({samples, columns}, one.output.size(), stream)
               : one.loss == LossKind::bce
                   ? random_numbers({samples, columns * one.output.size()}, 2, stream)
                   : random_array({samples, columns * one.output.size()}, stream);
    };
    if (!model.has_names()) return {inputs(model.input, model.vocabulary), targets(model)};
    return read_named({.model = model}, [&](const std::string& name, TableUse use,
                                            const Expectation& /*one*/, Index /*samples*/) {
        ++seed;
        for (const ModelInterface::Input& each : model.inputs) {
            if (use == TableUse::inputs && each.name == name)
                return inputs(each.shape, each.vocabulary);
        }
        for (const ModelInterface& each : model.outputs) {
            if (use == TableUse::targets && each.output_name == name) return targets(each);
        }
        return use == TableUse::inputs ? inputs(model.input, model.vocabulary) : targets(model);
    });
}

/// Takes a fraction of `total` samples out of the training data, for the data that `key` names. Of
/// a text it takes the end. Other rows are drawn with a fixed seed, so that runs with different
/// seeds share them.
Dataset hold_out(Dataset& train, const std::string& key, double fraction, Index total) {
    const Index samples = train.size();
    const Index held = std::llround(fraction * static_cast<double>(total));
    if (held < 1 || held >= samples) {
        throw InputError(fmt::format("data.{}_fraction = {} of {} samples leaves none for {}", key,
                                     fraction, total,
                                     held >= 1       ? "training"
                                     : key == "test" ? "testing"
                                                     : key));
    }
    std::vector<Index> rows = RandomStream(0, Purpose::test_rows).permutation(samples, 0);
    if (train.input_array().about().is_one_text) std::iota(rows.rbegin(), rows.rend(), 0);
    std::sort(rows.begin(), rows.begin() + held);
    std::sort(rows.begin() + held, rows.end());
    Dataset part = train.subset({rows.begin(), rows.begin() + held});
    train = train.subset({rows.begin() + held, rows.end()});
    return part;
}

/// Whether all the names are plain whole numbers, and float64 tells them apart.
bool are_distinct_integers(const std::vector<std::string>& names) {
    std::set<double> values;
    return std::all_of(names.begin(), names.end(), [&](const std::string& text) {
        Index value = 0;
        std::from_chars(text.data(), text.data() + text.size(), value);
        return std::to_string(value) == text && values.insert(static_cast<double>(value)).second;
    });
}

std::multiset<std::string> composed_names(const std::vector<std::string>& names) {
    std::multiset<std::string> all;
    for (const std::string& name : names) all.insert(composed(name));
    return all;
}

Expectation training_expectation(const Job& job, const Preparation& given) {
    const DataOptions& options = job.data;
    Expectation expected{.options = options,
                         .names = given.names,
                         .model = ModelInterface::of(resolve(job.model, 1), job.train),
                         .precise_inputs = given.scaling ? !given.scaling->precise_mean.empty()
                                                         : options.standardize,
                         .names_source = "the checkpoint"};
    expected.options.standardize_targets |= !given.targets.mean.empty();
    if (!job.init.file.empty())
        expected.names_remedy = ". To take only the weights, set train.init_data = false";
    // Weights that have learnt these very classes keep their order.
    if (!options.classes.empty() &&
        composed_names(options.classes) != composed_names(given.names.classes)) {
        if (const auto name = name_spelt_twice(options.classes))
            throw SettingError(
                "data.classes",
                fmt::format("has '{}' twice, in two spellings of its accents", *name));
        expected.names.classes = options.classes;
        expected.names.numeric_classes = are_distinct_integers(options.classes);
        expected.names_source =
            given.names.columns.empty() ? "data.classes" : "the checkpoint or data.classes";
    }
    return expected;
}

/// Calls body(role, dataset) for the training data, and for any test and validation data.
template <class Body>
void for_each_part(Data& data, Body body) {
    body("training", data.train);
    if (data.test) body("test", *data.test);
    if (data.validation) body("validation", *data.validation);
}

/// A category that only held-out or dropped rows have gets an input, whose weights never learn.
void note_untrained_categories(Data& data) {
    const DataNames names = data.train.names();
    if (names.categories.empty()) return;
    const Index inputs = data.train.features();
    std::vector<ValueRun> runs;
    std::vector<bool> seen(inputs);
    for (Index sample = 0; sample < data.train.size(); ++sample) {
        data.train.input_array().read_runs(data.train.row(sample), runs);
        for (const auto& [columns, value] : runs) {
            if (value == 1) seen[columns.begin] = true;
        }
    }
    const std::vector<std::string> titles = input_names(names, inputs);
    std::vector<std::string> unseen;
    Index added = 0;
    for (const auto& [column, values] : names.categories) {
        for (Index i = column + added; i < column + added + std::ssize(values); ++i) {
            if (!seen[i]) unseen.push_back(titles[i]);
        }
        added += std::ssize(values) - 1;
    }
    if (!unseen.empty())
        data.notes.push_back(
            "warning: no training sample has these categories, so the model learns nothing of "
            "them: " +
            abridged(unseen));
}

/// Fills and scales all parts, by what `given` holds or else by the training data.
void prepare_parts(Data& data, const ModelInterface& model, const Preparation& given) {
    const DataOptions& options = data.options;
    std::vector<double> fill;
    if (options.missing == Missing::mean)
        fill = given.fill.empty() ? input_means(data.train, model.input.channels) : given.fill;
    for_each_part(data, [&](std::string_view role, Dataset& part) {
        if (const auto note = describe_fill(part, fill, role)) data.notes.push_back(*note);
        part = fill_gaps(part, fill);
    });

    Scaling scaling = given.scaling.value_or(scaling_of(options));
    if (!given.scaling && options.standardize)
        scaling = standardization(data.train, model.input.channels);
    const bool has_values =
        target_kind(data.train, model) == TargetKind::values && !model.has_logits();
    if (options.standardize_targets && (!has_values || model.output_positions > 0))
        throw SettingError("data.standardize_targets",
                           "needs targets that are values, and a model that is not of sequences");
    TargetScaling targets = has_values ? given.targets : TargetScaling();
    if (targets.mean.empty() && options.standardize_targets)
        targets = target_standardization(data.train, model.output.channels);
    for_each_part(data, [&](std::string_view /*role*/, Dataset& part) {
        part = scale_targets(part.scaled(scaling), targets);
    });
}

}  // namespace

DataLoader file_loader(const DataOptions& options) {
    return [&options](std::string_view key, const Expectation& expected) {
        const DataFiles& files = key == "train"  ? options.train
                                 : key == "test" ? options.test
                                                 : options.validation;
        return files.x.empty() ? std::nullopt : std::optional(load_files(files, expected));
    };
}

Data load_data(const Job& job) { return load_data(job, {}); }

Data load_data(const Job& job, const Preparation& given) {
    return load_data_on(nullptr, job, given, file_loader(job.data));
}

Data load_data_on(const Communicator* node, const Job& job, const Preparation& given,
                  const DataLoader& load) {
    const DataOptions& options = job.data;
    Expectation expected = training_expectation(job, given);
    expected.node = node;
    const ModelInterface& model = *expected.model;
    std::vector<std::string> notes;
    const auto checked = [&](const Dataset& whole) {
        Dataset dataset = drop_gaps(whole, options.missing, notes);
        check_inputs(dataset, model);
        check_targets(dataset, model);
        return dataset;
    };
    const std::optional<Dataset> train =
        options.synthetic > 0 ? synthetic(job, model) : load("train", expected);
    if (!train) throw InputError("the job has no data: set data.train, or data.synthetic");
    Data data{checked(*train), {}, options};
    const Index total = data.train.size();
    const auto other_data = [&](const char* key, double fraction) -> std::optional<Dataset> {
        if (fraction > 0) return hold_out(data.train, key, fraction, total);
        const std::optional<Dataset> part =
            load(key, {expected.options, DataRole::test, data.train.names(), model,
                       expected.precise_inputs, node});
        return part ? std::optional(checked(*part)) : std::nullopt;
    };
    data.test = other_data("test", options.test_fraction);
    data.validation = other_data("validation", options.validation_fraction);
    for_each_part(data, [&](std::string_view /*role*/, const Dataset& part) {
        if (counts_any_target(part, model)) return;
        if (!model.ignore_class)
            throw InputError(fmt::format("{}: none of {} has a target whose weight is not 0",
                                         part.input_array().name(),
                                         counted(part.size(), "example")));
        throw SettingError("train.ignore_class",
                           fmt::format("leaves no target in the {} from {}",
                                       counted(part.size(), "sample"), part.target_array().name()));
    });
    data.notes = notes;
    note_untrained_categories(data);
    prepare_parts(data, model, given);
    if (options.pack) data.train = data.train.packed(job.model);
    return data;
}

}  // namespace ganglion
