#include <cmath>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "backend/random.hpp"
#include "data/array.hpp"
#include "data/checks.hpp"
#include "data/files.hpp"
#include "job/resolve.hpp"

namespace ganglion {
namespace {

SharedArray random_array(const std::vector<Index>& shape, const RandomStream& stream) {
    std::vector<float> values(checked_size("data.synthetic", shape, sizeof(float)));
    for (Index row = 0; row < shape[0]; ++row)
        stream.uniform(row, {0, shape[1]}, 1, &values[row * shape[1]]);
    return hold("data.synthetic", shape, std::move(values));
}

Dataset synthetic(const Job& job, Index outputs) {
    const Index samples = job.data.synthetic;
    const auto seed = static_cast<std::uint64_t>(job.init.seed);
    const SharedArray inputs =
        random_array({samples, job.model.input.size()}, {seed, Purpose::synthetic_input});
    const RandomStream stream(seed, Purpose::synthetic_target);
    if (job.train.loss != LossKind::cross_entropy)
        return {inputs, random_array({samples, outputs}, stream)};
    std::vector<float> classes(samples);
    for (Index row = 0; row < samples; ++row)
        classes[row] = static_cast<float>(stream.below(outputs, row, 0));
    return {inputs, hold("data.synthetic", {samples}, std::move(classes))};
}

/// The choice has a seed of its own, so that runs with different seeds share a test set.
void hold_out(Data& data, double fraction) {
    const Index samples = data.train.size();
    const Index held = std::llround(fraction * static_cast<double>(samples));
    if (held < 1 || held >= samples) {
        throw InputError(fmt::format("data.test_fraction = {} of {} samples leaves none for {}",
                                     fraction, samples, held < 1 ? "testing" : "training"));
    }
    std::vector<Index> rows = RandomStream(0, Purpose::test_rows).permutation(samples, 0);
    std::sort(rows.begin(), rows.begin() + held);
    std::sort(rows.begin() + held, rows.end());
    data.test = data.train.subset({rows.begin(), rows.begin() + held});
    data.train = data.train.subset({rows.begin() + held, rows.end()});
}

Scaling standardization(const Dataset& train, Index groups) {
    const Index each = train.features() / groups;
    std::vector<float> values(train.features());
    const auto means = [&](auto term) {
        std::vector<double> sums(groups);
        for (Index sample = 0; sample < train.size(); ++sample) {
            train.read_inputs(sample, {0, train.features()}, values.data());
            for (Index group = 0; group < groups; ++group) {
                for (Index i = 0; i < each; ++i)
                    sums[group] += term(values[group * each + i], group);
            }
        }
        for (double& sum : sums) sum /= static_cast<double>(train.size() * each);
        return sums;
    };
    const std::vector<double> mean = means([](double value, Index) { return value; });
    Scaling scaling{.mean = {mean.begin(), mean.end()}};
    for (const double variance : means([&](double value, Index group) {
             return (value - mean[group]) * (value - mean[group]);
         })) {
        const auto deviation = static_cast<float>(std::sqrt(variance));
        scaling.deviation.push_back(deviation == 0 ? 1 : deviation);
    }
    return scaling;
}

}  // namespace

Data load_data(const Job& job) { return load_data_on(nullptr, job); }

Data load_data_on(const Communicator* node, const Job& job) {
    const DataOptions& options = job.data;
    const Index outputs = resolve(job.model, 1).output().size();
    const auto checked = [&](const Dataset& read) {
        Dataset dataset = oriented(read, job.model.input);
        check_inputs(dataset, job.model.input);
        check_targets(dataset, outputs, job.train.loss);
        return dataset;
    };
    if (options.synthetic == 0 && options.train.x.empty())
        throw InputError("the job has no data: set data.train, or data.synthetic");
    Data data{checked(options.synthetic > 0
                          ? synthetic(job, outputs)
                          : load_files(options.train, {.options = options, .node = node})),
              {},
              options};
    if (!options.test.x.empty())
        data.test =
            checked(load_files(options.test, {options, false, data.train.names(), false, 0, node}));
    if (options.test_fraction > 0) hold_out(data, options.test_fraction);

    const Scaling scaling = options.standardize
                                ? standardization(data.train, job.model.input.channels)
                                : Scaling{.scale = options.scale};
    data.train = data.train.scaled(scaling);
    if (data.test) data.test = data.test->scaled(scaling);
    return data;
}

}  // namespace ganglion
