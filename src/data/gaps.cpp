#include "data/gaps.hpp"

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"
#include "data/categories.hpp"

namespace ganglion {
namespace {

class FilledArray final : public DerivedArray<FilledArray> {
public:
    using DerivedArray::DerivedArray;

    template <class Value>
    void compute(Index row, Range columns, Value* out) const {
        source_->read(row, columns, out);
        const Index group = width() / std::ssize(about().fill);
        for (Index i = 0; i < columns.size(); ++i) {
            if (std::isnan(out[i]))
                out[i] = static_cast<Value>(about().fill[(columns.begin + i) / group]);
        }
    }

    bool is_sparse() const override {
        return source_->is_sparse() && std::ssize(about().fill) == width();
    }

    void read_runs(Index row, std::vector<ValueRun>& runs) const override {
        source_->read_runs(row, unfilled_);
        runs.clear();
        for (const ValueRun& run : unfilled_) {
            for (Index i = run.columns.begin; i < run.columns.end; ++i)
                runs.push_back({{i, i + 1}, std::isnan(run.value) ? about().fill[i] : run.value});
        }
    }

private:
    mutable std::vector<ValueRun> unfilled_;
};

bool has_gap(const Array& array, Index row) {
    if (array.is_sparse()) {
        std::vector<ValueRun> runs;
        array.read_runs(row, runs);
        return std::any_of(runs.begin(), runs.end(),
                           [](const ValueRun& run) { return std::isnan(run.value); });
    }
    std::vector<float> values(array.width());
    array.read(row, {0, array.width()}, values.data());
    return std::any_of(values.begin(), values.end(), [](float each) { return std::isnan(each); });
}

struct GroupTotal {
    double sum = 0;
    Index present = 0;
    Index missing = 0;
};

/// The total of each input of a sparse array. Its zeros change no sum.
std::vector<GroupTotal> sparse_totals(const Dataset& data) {
    std::vector<GroupTotal> totals(data.features());
    std::vector<Index> more_missing(data.features() + 1);  // than in the input before
    std::vector<ValueRun> runs;
    for (Index sample = 0; sample < data.size(); ++sample) {
        data.input_array().read_runs(data.row(sample), runs);
        for (const auto& [columns, value] : runs) {
            if (std::isnan(value)) {
                ++more_missing[columns.begin];
                --more_missing[columns.end];
            } else {
                for (Index i = columns.begin; i < columns.end; ++i) totals[i].sum += value;
            }
        }
    }
    for (Index i = 0, missing = 0; i < data.features(); ++i) {
        totals[i].missing = missing += more_missing[i];
        totals[i].present = data.size() - missing;
    }
    return totals;
}

std::vector<GroupTotal> group_totals(const Dataset& data, Index groups) {
    if (data.input_array().is_sparse() && groups == data.features()) return sparse_totals(data);
    std::vector<GroupTotal> totals(groups);
    std::vector<double> values(data.features());
    const Index each = data.features() / groups;
    for (Index sample = 0; sample < data.size(); ++sample) {
        data.input_array().read(data.row(sample), {0, data.features()}, values.data());
        for (Index i = 0; i < data.features(); ++i) {
            GroupTotal& total = totals[i / each];
            ++(std::isnan(values[i]) ? total.missing : total.present);
            total.sum += std::isnan(values[i]) ? 0 : values[i];
        }
    }
    return totals;
}

}  // namespace

bool lacks_an_input(const Dataset& data, Index sample) {
    return has_gap(data.input_array(), data.row(sample));
}

std::optional<Dataset> complete_samples(const Dataset& data, bool inputs_too) {
    std::vector<Index> samples;
    for (Index sample = 0; data.target_width() > 0 && sample < data.size(); ++sample) {
        if (!has_gap(data.target_array(), data.row(sample)) &&
            !(inputs_too && lacks_an_input(data, sample)))
            samples.push_back(sample);
    }
    return samples.empty() ? std::nullopt : std::optional(data.subset(std::move(samples)));
}

Dataset drop_gaps(const Dataset& data, Missing missing, std::vector<std::string>& notes) {
    if (missing == Missing::error || data.target_width() == 0) return data;
    const std::string& name = data.input_array().name();
    const char* const lack = missing == Missing::drop ? "a missing value" : "a missing target";
    const std::optional<Dataset> kept = complete_samples(data, missing == Missing::drop);
    if (!kept)
        throw InputError(
            fmt::format("{}: every sample has {}, so data.missing leaves none", name, lack));
    if (kept->size() < data.size())
        notes.push_back(fmt::format("{}: dropped {} of {} with {}", name,
                                    format_count(data.size() - kept->size()),
                                    counted(data.size(), "sample"), lack));
    return *kept;
}

std::vector<double> input_means(const Dataset& train, Index groups) {
    std::vector<double> means;
    for (const GroupTotal& total : group_totals(train, groups)) {
        if (total.present == 0)
            throw InputError(fmt::format(
                "{}: input `{}` is missing in every training sample, so it has no mean; list it in "
                "data.ignore",
                train.input_array().name(), input_names(train.names(), groups)[means.size()]));
        means.push_back(total.sum / static_cast<double>(total.present));
    }
    return means;
}

Dataset fill_gaps(const Dataset& data, const std::vector<double>& fill) {
    if (fill.empty()) return data;
    const Array& inputs = data.input_array();
    if (inputs.width() % std::ssize(fill) != 0)
        throw InputError(fmt::format("{} means do not fit the {} of {}", fill.size(),
                                     counted(inputs.width(), "feature"), inputs.name()));
    Array::About about = inputs.about();
    about.fill = fill;
    return data.with_arrays(
        std::make_shared<FilledArray>(data.shared_inputs(), inputs.shape(), about),
        data.shared_targets());
}

std::optional<std::string> describe_fill(const Dataset& data, const std::vector<double>& fill,
                                         std::string_view role) {
    if (fill.empty()) return {};
    const std::vector<GroupTotal> totals = group_totals(data, std::ssize(fill));
    const std::vector<std::string> names = input_names(data.names(), std::ssize(fill));
    std::vector<std::string> parts;
    for (std::size_t i = 0; i < fill.size(); ++i) {
        if (totals[i].missing > 0)
            parts.push_back(fmt::format("{} in `{}` with {:.6g}", format_count(totals[i].missing),
                                        names[i], fill[i]));
    }
    if (parts.empty()) return {};
    return fmt::format("{}: filled missing values of the {} samples with the training means: {}",
                       data.input_array().name(), role, abridged(parts));
}

}  // namespace ganglion
