#include <charconv>
#include <cmath>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "backend/random.hpp"
#include "base/text.hpp"
#include "data/array.hpp"
#include "data/checks.hpp"
#include "data/files.hpp"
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
    const Index columns = model.columns_per_sample();
    const auto seed = static_cast<std::uint64_t>(job.init.seed);
    const RandomStream inputs(seed, Purpose::synthetic_input);
    const RandomStream targets(seed, Purpose::synthetic_target);
    return {model.vocabulary > 0 ? random_numbers({samples, columns}, model.vocabulary, inputs)
                                 : random_array({samples, model.input.size()}, inputs),
            model.loss == LossKind::cross_entropy
                ? random_numbers({samples, columns}, model.output.size(), targets)
                : random_array({samples, columns * model.output.size()}, targets)};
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

/// Statistics of each group of features: each feature of a vector, or each channel of an image.
struct Moments {
    std::vector<double> mean;
    std::vector<double> deviation;
};

/// Reads the inputs as `Value`s. Their sums are taken relative to `origin`, which keeps more digits
/// if it is near the mean.
template <class Value>
Moments moments_of(const Dataset& train, const std::vector<double>& origin) {
    const Index groups = std::ssize(origin);
    const Index each = train.features() / groups;
    std::vector<Value> values(train.features());
    const auto means = [&](auto term) {
        std::vector<double> sums(groups);
        for (Index sample = 0; sample < train.size(); ++sample) {
            train.input_array().read(train.row(sample), {0, train.features()}, values.data());
            for (Index group = 0; group < groups; ++group) {
                for (Index i = 0; i < each; ++i)
                    sums[group] += term(values[group * each + i] - origin[group], group);
            }
        }
        for (double& sum : sums) sum /= static_cast<double>(train.size() * each);
        return sums;
    };
    Moments moments{means([](double value, Index) { return value; }), {}};
    moments.deviation = means([&](double value, Index group) {
        return (value - moments.mean[group]) * (value - moments.mean[group]);
    });
    for (Index group = 0; group < groups; ++group) {
        moments.mean[group] += origin[group];
        moments.deviation[group] = std::sqrt(moments.deviation[group]);
    }
    return moments;
}

/// Measures again in float64 the groups whose spread float32 cannot show, such as Unix times.
void refine_scaling(Scaling& scaling, const Dataset& train) {
    std::vector<std::size_t> narrow;
    for (std::size_t group = 0; group < scaling.mean.size(); ++group) {
        if (needs_float64(scaling.mean[group], scaling.deviation[group])) narrow.push_back(group);
    }
    if (narrow.empty()) return;
    const std::vector<double> rounded(scaling.mean.begin(), scaling.mean.end());
    const Moments precise = moments_of<double>(train, rounded);
    // A spread within float64's own rounding error is that of a constant.
    const auto varies = [&](std::size_t group) {
        return precise.deviation[group] > 0x1p-50 * std::abs(precise.mean[group]);
    };
    if (std::none_of(narrow.begin(), narrow.end(), varies)) return;
    scaling.precise_mean = rounded;
    for (const std::size_t group : narrow) {
        scaling.precise_mean[group] = precise.mean[group];
        scaling.mean[group] = static_cast<float>(precise.mean[group]);
        scaling.deviation[group] = varies(group) ? static_cast<float>(precise.deviation[group]) : 0;
    }
}

Scaling standardization(const Dataset& train, Index groups) {
    const Moments moments = moments_of<float>(train, std::vector<double>(groups));
    Scaling scaling{.mean = {moments.mean.begin(), moments.mean.end()},
                    .deviation = {moments.deviation.begin(), moments.deviation.end()}};
    refine_scaling(scaling, train);
    std::replace(scaling.deviation.begin(), scaling.deviation.end(), 0.0F, 1.0F);
    return scaling;
}

bool is_integer_text(const std::string& text) {
    Index value = 0;
    std::from_chars(text.data(), text.data() + text.size(), value);
    return std::to_string(value) == text;
}

Expectation training_expectation(const Job& job, const Preparation& given) {
    const DataOptions& options = job.data;
    Expectation expected{.options = options,
                         .names = given.names,
                         .model = ModelInterface::of(resolve(job.model, 1), job.train),
                         .precise_inputs = given.scaling ? !given.scaling->precise_mean.empty()
                                                         : options.standardize,
                         .names_source = "the checkpoint"};
    if (!job.init.file.empty())
        expected.names_remedy = ". To take only the weights, set train.init_data = false";
    // Weights that have learnt these very classes keep their order.
    if (!options.classes.empty() &&
        !std::is_permutation(options.classes.begin(), options.classes.end(),
                             given.names.classes.begin(), given.names.classes.end())) {
        expected.names.classes = options.classes;
        expected.names.numeric_classes =
            std::all_of(options.classes.begin(), options.classes.end(), is_integer_text);
        expected.names_source =
            given.names.columns.empty() ? "data.classes" : "the checkpoint or data.classes";
    }
    return expected;
}

}  // namespace

Data load_data(const Job& job) { return load_data(job, {}); }

Data load_data(const Job& job, const Preparation& given) {
    return load_data_on(nullptr, job, given);
}

Data load_data_on(const Communicator* node, const Job& job, const Preparation& given) {
    const DataOptions& options = job.data;
    Expectation expected = training_expectation(job, given);
    expected.node = node;
    const ModelInterface& model = *expected.model;
    const auto checked = [&](Dataset dataset) {
        check_inputs(dataset, model);
        check_targets(dataset, model);
        return dataset;
    };
    if (options.synthetic == 0 && options.train.x.empty())
        throw InputError("the job has no data: set data.train, or data.synthetic");
    Data data{checked(options.synthetic > 0 ? synthetic(job, model)
                                            : load_files(options.train, expected)),
              {},
              options};
    const Index total = data.train.size();
    const auto other_data = [&](const char* key, const DataFiles& files,
                                double fraction) -> std::optional<Dataset> {
        if (fraction > 0) return hold_out(data.train, key, fraction, total);
        if (files.x.empty()) return {};
        return checked(load_files(files, {options, DataRole::test, data.train.names(), model,
                                          expected.precise_inputs, node}));
    };
    data.test = other_data("test", options.test, options.test_fraction);
    data.validation = other_data("validation", options.validation, options.validation_fraction);
    for (const std::optional<Dataset>& part :
         {std::optional(data.train), data.test, data.validation}) {
        if (!part || counts_any_target(*part, model)) continue;
        throw SettingError("train.ignore_class", fmt::format("leaves no target in the {} from {}",
                                                             counted(part->size(), "sample"),
                                                             part->target_array().name()));
    }

    Scaling scaling = given.scaling.value_or(Scaling{.scale = options.scale});
    if (!given.scaling && options.standardize)
        scaling = standardization(data.train, job.model.input.channels);
    data.train = data.train.scaled(scaling);
    if (data.test) data.test = data.test->scaled(scaling);
    if (data.validation) data.validation = data.validation->scaled(scaling);
    return data;
}

}  // namespace ganglion
