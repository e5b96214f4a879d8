#include "data/scaling.hpp"

#include "data/array.hpp"
#include "data/repeated_sum.hpp"

namespace ganglion {
namespace {

/// Statistics of each group of features: each feature of a vector, or each channel of an image.
struct ColumnMoments {
    std::vector<double> mean;
    std::vector<double> deviation;
};

/// For each group, adds term(value, group) for its values, sample after sample.
template <class Value, class Term>
std::vector<double> group_sums(const Dataset& train, const Array& array, Index groups, Term term) {
    const Index each = array.width() / groups;
    std::vector<Value> values(array.width());
    std::vector<double> sums(groups);
    for (Index sample = 0; sample < train.size(); ++sample) {
        array.read(train.row(sample), {0, array.width()}, values.data());
        for (Index group = 0; group < groups; ++group) {
            for (Index i = 0; i < each; ++i) sums[group] += term(values[group * each + i], group);
        }
    }
    return sums;
}

/// The same bits for a sparse array, each of whose columns is a group.
template <class Value, class Term>
std::vector<double> sparse_sums(const Dataset& train, const Array& array, Term term) {
    std::vector<double> sums(array.width());
    std::vector<Index> added(array.width());  // the samples that each sum has so far
    const auto add_zeros = [&](Index column, Index until) {
        sums[column] = add_repeatedly(sums[column], term(Value{0}, column), until - added[column]);
    };
    std::vector<ValueRun> runs;
    for (Index sample = 0; sample < train.size(); ++sample) {
        array.read_runs(train.row(sample), runs);
        for (const auto& [columns, value] : runs) {
            for (Index column = columns.begin; column < columns.end; ++column) {
                add_zeros(column, sample);
                sums[column] += term(static_cast<Value>(value), column);
                added[column] = sample + 1;
            }
        }
    }
    for (Index column = 0; column < array.width(); ++column) add_zeros(column, train.size());
    return sums;
}

/// Reads the samples of `array` as `Value`s. Their sums are taken relative to `origin`, which keeps
/// more digits if it is near the mean.
template <class Value>
ColumnMoments moments_of(const Dataset& train, const Array& array,
                         const std::vector<double>& origin) {
    const Index groups = std::ssize(origin);
    const Index each = array.width() / groups;
    const auto means = [&](auto term) {
        const auto relative = [&](Value value, Index group) {
            return term(value - origin[group], group);
        };
        std::vector<double> sums = array.is_sparse() && groups == array.width()
                                       ? sparse_sums<Value>(train, array, relative)
                                       : group_sums<Value>(train, array, groups, relative);
        for (double& sum : sums) sum /= static_cast<double>(train.size() * each);
        return sums;
    };
    ColumnMoments moments{means([](double value, Index) { return value; }), {}};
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
    const ColumnMoments precise = moments_of<double>(train, train.input_array(), rounded);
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

class ScaledTargets final : public DerivedArray<ScaledTargets> {
public:
    using DerivedArray::DerivedArray;

    template <class Value>
    void compute(Index row, Range columns, Value* out) const {
        values_.resize(columns.size());
        source_->read(row, columns, values_.data());
        const auto& [mean, deviation] = about().target_scaling;
        const Index each = width() / std::ssize(mean);
        for (Index i = 0; i < columns.size(); ++i) {
            const Index group = (columns.begin + i) / each;
            out[i] = static_cast<Value>((values_[i] - mean[group]) / deviation[group]);
        }
    }

    const Array& digested() const override { return *source_; }

private:
    mutable std::vector<double> values_;
};

}  // namespace

Scaling standardization(const Dataset& train, Index groups) {
    const ColumnMoments moments =
        moments_of<float>(train, train.input_array(), std::vector<double>(groups));
    Scaling scaling{.mean = {moments.mean.begin(), moments.mean.end()},
                    .deviation = {moments.deviation.begin(), moments.deviation.end()}};
    refine_scaling(scaling, train);
    std::replace(scaling.deviation.begin(), scaling.deviation.end(), 0.0F, 1.0F);
    return scaling;
}

TargetScaling target_standardization(const Dataset& train, Index groups) {
    ColumnMoments moments =
        moments_of<double>(train, train.target_array(), std::vector<double>(groups));
    for (Index group = 0; group < groups; ++group) {
        // A spread within float64's own rounding error is that of a constant.
        if (moments.deviation[group] <= 0x1p-40 * std::abs(moments.mean[group]))
            moments.deviation[group] = 1;
    }
    return {moments.mean, moments.deviation};
}

Dataset scale_targets(const Dataset& data, const TargetScaling& scaling) {
    if (scaling.mean.empty() || data.target_width() == 0) return data;
    Array::About about = data.target_array().about();
    about.target_scaling = scaling;
    return data.with_arrays(
        data.shared_inputs(),
        std::make_shared<ScaledTargets>(data.shared_targets(), data.target_array().shape(), about));
}

}  // namespace ganglion
