#include <fmt/format.h>
#include <ganglion/dataset.hpp>
#include <ganglion/error.hpp>
#include <ganglion/float_mode.hpp>

#include "base/text.hpp"
#include "data/array.hpp"

namespace ganglion {
namespace {

SharedArray from_memory(const std::string& name, Index samples, std::vector<float> values) {
    const Index count = std::ssize(values);
    if (samples < 1 || count == 0 || count % samples != 0) {
        throw InputError(
            fmt::format("{}: {} values do not make {}", name, count, counted(samples, "sample")));
    }
    return hold(name, {samples, count / samples}, std::move(values));
}

/// Reads some values of a row, subtracts `mean` in float64, and only then rounds to float32.
void read_centred(const Array& array, Index row, Range columns, double mean, float* out) {
    std::array<double, 256> values;
    for (Index first = columns.begin; first < columns.end; first += values.size()) {
        const Range part{first, std::min(first + std::ssize(values), columns.end)};
        array.read(row, part, values.data());
        for (Index i = 0; i < part.size(); ++i) *out++ = narrowed(values[i] - mean);
    }
}

}  // namespace

Scaling scaling_of(const DataOptions& options) {
    Scaling scaling{options.scale, options.mean, options.std};
    const std::size_t channels = std::max(options.mean.size(), options.std.size());
    scaling.mean.resize(channels, options.mean.empty() ? 0 : options.mean[0]);
    scaling.deviation.resize(channels, options.std.empty() ? 1 : options.std[0]);
    return scaling;
}

Dataset::Dataset(Index samples, std::vector<float> inputs, std::vector<float> targets)
    : inputs_(from_memory("the inputs", samples, std::move(inputs))) {
    if (!targets.empty()) targets_ = from_memory("the targets", samples, std::move(targets));
}

Dataset::Dataset(SharedArray inputs, SharedArray targets)
    : inputs_(std::move(inputs)), targets_(std::move(targets)) {
    if (targets_ && targets_->rows() != inputs_->rows()) {
        const bool transposed = targets_->shape().back() == inputs_->rows();
        throw InputError(fmt::format("{} has {} for the {} of {}{}", targets_->name(),
                                     counted(targets_->rows(), "target"),
                                     counted(inputs_->rows(), "sample"), inputs_->name(),
                                     transposed ? "; its samples must be on its first axis" : ""));
    }
}

Index Dataset::size() const { return rows_ ? std::ssize(*rows_) : inputs_->rows(); }
Index Dataset::features() const { return inputs_->width(); }
Index Dataset::target_width() const { return targets_ ? targets_->width() : 0; }

void Dataset::read_inputs(Index sample, Range features, float* out) const {
    const StandardFloatMode mode;
    inputs_->read(row(sample), features, out);
    const float scale = scaling_.scale;
    if (scale != 1) {
        for (Index i = 0; i < features.size(); ++i) out[i] *= scale;
    }
    if (scaling_.mean.empty()) return;
    const Index group = inputs_->width() / std::ssize(scaling_.mean);
    for (Index which = features.begin / group; which * group < features.end; ++which) {
        const Range run = intersect({which * group, (which + 1) * group}, features);
        float mean = scaling_.mean[which];
        const float deviation = scaling_.deviation[which];
        if (!scaling_.precise_mean.empty() && needs_float64(mean, deviation)) {
            read_centred(*inputs_, row(sample), run, scaling_.precise_mean[which],
                         out + (run.begin - features.begin));
            mean = 0;
        }
        for (Index i = run.begin - features.begin; i < run.end - features.begin; ++i)
            out[i] = (out[i] - mean) / deviation;
    }
}

void Dataset::read_targets(Index sample, Range columns, float* out) const {
    const StandardFloatMode mode;
    targets_->read(row(sample), columns, out);
}

Dataset Dataset::subset(std::vector<Index> samples) const {
    if (samples.empty()) throw InputError("a subset of " + inputs_->name() + " has no samples");
    for (Index& sample : samples) {
        if (sample < 0 || sample >= size())
            throw InputError(fmt::format("{} has no sample {}", inputs_->name(), sample));
        sample = row(sample);
    }
    Dataset part = *this;
    part.rows_ = std::make_shared<const std::vector<Index>>(std::move(samples));
    return part;
}

Dataset Dataset::scaled(Scaling scaling) const {
    const Index groups = std::ssize(scaling.mean);
    const bool precise_fits =
        scaling.precise_mean.empty() || std::ssize(scaling.precise_mean) == groups;
    if (groups != std::ssize(scaling.deviation) || !precise_fits ||
        (groups > 0 && features() % groups != 0)) {
        throw InputError(fmt::format("{} means and {} deviations do not fit the {} of {}", groups,
                                     scaling.deviation.size(), counted(features(), "feature"),
                                     inputs_->name()));
    }
    Dataset result = *this;
    result.scaling_ = std::move(scaling);
    return result;
}

Dataset Dataset::channels_first() const {
    Dataset result = *this;
    result.inputs_ = ganglion::channels_first(inputs_);
    return result;
}

Dataset Dataset::with_arrays(SharedArray inputs, SharedArray targets) const {
    Dataset result = *this;
    result.inputs_ = std::move(inputs);
    result.targets_ = std::move(targets);
    return result;
}

DataNames Dataset::names() const {
    const Array::About& inputs = inputs_->about();
    if (!targets_)
        return {.columns = inputs.columns,
                .categories = inputs.categories,
                .decimal_commas = inputs.decimal_commas};
    const Array::About& targets = targets_->about();
    return {inputs.columns,
            targets.columns,
            targets.classes,
            targets.numeric_classes,
            inputs.alphabet,
            inputs.categories,
            inputs.decimal_commas || targets.decimal_commas};
}

std::string Dataset::id(Index sample) const {
    const std::vector<std::string>& ids = inputs_->about().ids;
    return ids.empty() ? std::to_string(row(sample)) : ids[row(sample)];
}

std::vector<std::string> Dataset::notes() const {
    std::vector<std::string> notes;
    for (const SharedArray& array : {inputs_, targets_}) {
        if (array && !array->about().note.empty()) notes.push_back(array->about().note);
    }
    return notes;
}

}  // namespace ganglion
