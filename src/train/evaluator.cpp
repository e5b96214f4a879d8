#include "train/evaluator.hpp"

#include <bit>
#include <numeric>

#include <fmt/format.h>
#include <ganglion/error.hpp>
#include <ganglion/math.hpp>

#include "base/text.hpp"
#include "comm/activity.hpp"
#include "data/array.hpp"
#include "layers/losses.hpp"

namespace ganglion {
namespace {

bool are_images(TargetKind kind, Shape output) {
    return kind != TargetKind::classes && output.pixels() > 1;
}

}  // namespace

Evaluator::Evaluator(Engine& engine, const TrainOptions& train, Loss* own_loss,
                     std::optional<std::size_t> only_output)
    : engine_(engine),
      model_(ModelInterface::of(engine.graph(), train)),
      own_loss_(own_loss),
      only_output_(only_output) {}

TargetKind Evaluator::target_kind(const Dataset& data) const {
    return ganglion::target_kind(data, model_);
}

void Evaluator::check(const Dataset& data, Augment augment) const {
    const Shape input = engine_.graph().model.input;
    const Shape output = engine_.graph().output();
    engine_.ranks().agree([&] {
        check_inputs(data, model_);
        check_targets(data, model_);
        const bool can_move = augment.shift > 0 ? output.with_channels(input.channels) == input
                                                : !augment.flip || output.axes == input.axes;
        if (can_move || !are_images(target_kind(data), output)) return;
        throw SettingError("data.augment",
                           fmt::format("cannot move targets of {} with inputs of {}: a shift needs "
                                       "the same pixels in both, and a flip the same axes",
                                       format_shape(output), format_shape(input)));
    });
}

Range Evaluator::own_targets(TargetKind kind) const {
    const int rank = engine_.groups().replica.rank();
    if (kind != TargetKind::pixel_classes) return engine_.placement().loss.owners.of(rank);
    const Range band = engine_.placement().pixel_loss.bands.of(rank);
    const Index columns = engine_.graph().output().columns;
    return {band.begin * columns, band.end * columns};
}

StepGoal Evaluator::with_targets(StepGoal goal, const Dataset& data) const {
    goal.per_pixel = target_kind(data) == TargetKind::pixel_classes;
    goal.labels =
        target_kind(data) == TargetKind::classes && model_.loss == LossKind::cross_entropy;
    return goal;
}

void Evaluator::load_inputs(const Dataset& data, std::span<const Index> samples,
                            StepData& step) const {
    step.read_inputs = [&data, samples](Index slot, Range features, float* out) {
        // Shuffled rows are in no cache.
        if (slot + 2 < std::ssize(samples))
            data.input_array().prefetch(data.row(samples[slot + 2]), features);
        data.read_inputs(samples[slot], features, out);
    };
    step.tokens.resize(samples.size() * model_.positions);
    for (Index slot = 0; slot * model_.positions < std::ssize(step.tokens); ++slot)
        step.read_inputs(slot, {0, model_.positions}, &step.tokens[slot * model_.positions]);
}

void Evaluator::read_targets(const Dataset& data, Index sample, Index slot, Range wanted,
                             const BatchAugment& augment, float* out) const {
    const TargetKind kind = target_kind(data);
    const auto read = std::bind_front(&Dataset::read_targets, &data, sample);
    if (augment && are_images(kind, model_.output)) {
        augment.read(slot,
                     kind == TargetKind::values ? model_.output : model_.output.with_channels(1),
                     wanted, read, out);
    } else {
        read(wanted, out);
    }
    if (model_.ignore_class)
        std::replace(out, out + wanted.size(), static_cast<float>(*model_.ignore_class), -1.0F);
}

std::vector<float> Evaluator::labels_of(const Dataset& data, std::span<const Index> samples) const {
    const Index each = model_.columns_per_sample();
    std::vector<float> labels(samples.size() * each);
    for (Index slot = 0; slot < std::ssize(samples); ++slot)
        read_targets(data, samples[slot], slot, {0, each}, {}, &labels[slot * each]);
    return labels;
}

double Evaluator::divisor(const Dataset& data, std::span<const Index> samples,
                          const BatchAugment& augment) const {
    const Index columns = model_.columns_per_sample();
    if (!model_.ignore_class) return static_cast<double>(std::ssize(samples) * columns);
    std::vector<float> labels(data.target_width());
    Index kept = 0;
    for (Index slot = 0; slot < std::ssize(samples); ++slot) {
        read_targets(data, samples[slot], slot, {0, data.target_width()}, augment, labels.data());
        kept += std::count_if(labels.begin(), labels.end(), [](float label) { return label >= 0; });
    }
    // An image's loss is already a mean over all its pixels.
    return static_cast<double>(std::max<Index>(kept, 1)) /
           static_cast<double>(model_.output.pixels());
}

void Evaluator::load_batch(const Dataset& data, std::span<const Index> samples, StepData& step,
                           const BatchAugment& augment) const {
    load_inputs(data, samples, step);
    if (augment) {
        step.read_inputs = [augment, shape = model_.input, plain = step.read_inputs](
                               Index slot, Range features, float* out) {
            augment.read(slot, shape, features, std::bind_front(std::cref(plain), slot), out);
        };
    }
    step.own_loss = own_loss_;
    if (with_targets({}, data).labels) {
        step.targets = labels_of(data, samples);
        return;
    }
    const TargetKind kind = target_kind(data);
    const Range own = own_targets(kind);
    const Index each = model_.columns_per_sample();
    const Index columns = std::ssize(samples) * each;
    step.targets.assign(own.size() * columns, 0);
    if (kind == TargetKind::classes) {
        const std::vector<float> labels = labels_of(data, samples);
        for (Index column = 0; column < columns; ++column) {
            const auto label = static_cast<Index>(labels[column]);
            if (own.contains(label)) step.targets[(label - own.begin) * columns + column] = 1;
        }
        return;
    }
    std::vector<float> row(own.size());
    for (Index column = 0; column < columns && !own.empty(); ++column) {
        read_targets(data, samples[column / each], column / each,
                     own.shifted(column % each * model_.output.size()), augment, row.data());
        for (Index i = 0; i < own.size(); ++i) step.targets[i * columns + column] = row[i];
    }
}

StepGoal Evaluator::goal_for(StepGoal::Kind kind, std::span<const Index> samples) const {
    return {.kind = kind,
            .share = BatchShare::whole(std::ssize(samples)),
            .loss = model_.loss,
            .only_output = only_output_};
}

LossBatch Evaluator::latest_outputs() {
    outputs_ = engine_.final_outputs();
    return {engine_.loss_tree(), engine_.schedule()->samples(), outputs_, {}};
}

LossBatch Evaluator::outputs(const Dataset& data, std::span<const Index> samples) {
    load_inputs(data, samples, step_);
    engine_.run_step(goal_for(StepGoal::Kind::predict, samples), step_);
    return latest_outputs();
}

bool Evaluator::for_each_batch(const Dataset& data, Index least_batch,
                               const std::function<bool(std::span<const Index>)>& body) const {
    // No result depends on the batch size here, so it is what fills the kernels without taking
    // more than a few tens of MiB.
    Index features = engine_.graph().model.input.size();
    for (const GraphNode& layer : engine_.graph().layers)
        features += layer.output.size() * model_.columns_per_sample();
    const Index batch = std::max(least_batch, std::clamp<Index>((1 << 21) / features, 1, 256) *
                                                  engine_.groups().counterparts.size());
    std::vector<Index> samples;
    for (Index first = 0; first < data.size(); first += batch) {
        samples.resize(std::min(batch, data.size() - first));
        std::iota(samples.begin(), samples.end(), first);
        if (!body(samples)) return false;
    }
    return true;
}

Index Evaluator::score_some(const Dataset& data, std::span<const Index> samples) {
    load_batch(data, samples, step_);
    const TargetKind kind = target_kind(data);
    engine_.run_step(with_targets(goal_for(StepGoal::Kind::score, samples), data), step_);
    if (kind == TargetKind::values) return 0;
    if (kind == TargetKind::pixel_classes) {
        const std::vector<Index> found =
            largest_of_each(engine_.final_outputs(), engine_.graph().output().channels);
        Index right = 0;
        for (std::size_t i = 0; i < found.size(); ++i)
            right += static_cast<float>(found[i]) == step_.targets[i] ? 1 : 0;
        return engine_.groups().replica.sum(right);
    }
    const std::vector<Index> classes = predicted_classes(latest_outputs());
    Index right = 0;
    const std::vector<float> labels = labels_of(data, samples);
    for (std::size_t i = 0; i < labels.size(); ++i)
        right += static_cast<Index>(labels[i]) == classes[i] ? 1 : 0;
    return right;
}

std::optional<Score> Evaluator::score(const Dataset& data, Index least_batch,
                                      const std::function<bool()>& interrupted) {
    const Activity activity("the evaluation");
    std::vector<float> all;
    Index right = 0;
    const bool whole = for_each_batch(data, least_batch, [&](std::span<const Index> samples) {
        if (interrupted()) return false;
        // Each replica scores some of the batch. Adding zeros to the losses' bits joins them.
        const Range own = even_part(std::ssize(samples), engine_.groups().counterparts.size(),
                                    engine_.groups().counterparts.rank());
        const Index each = model_.columns_per_sample();
        std::vector<std::uint64_t> bits(samples.size() * each);
        if (!own.empty()) right += score_some(data, samples.subspan(own.begin, own.size()));
        for (Index i = 0; i < own.size() * each; ++i)
            bits[own.begin * each + i] = std::bit_cast<std::uint32_t>(step_.losses[i]);
        engine_.groups().counterparts.sum(bits);
        for (const std::uint64_t loss : bits)
            all.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(loss)));
        return true;
    });
    if (!whole) return {};
    right = engine_.groups().counterparts.sum(right);
    std::vector<Index> samples(data.size());
    std::iota(samples.begin(), samples.end(), 0);
    const double count = divisor(data, samples);
    const double sum = ordered_sum<double>(std::ssize(all), input_leaf,
                                           [&](double so_far, Index i) { return so_far + all[i]; });
    const TargetKind kind = target_kind(data);
    const double classes =
        count * static_cast<double>(kind == TargetKind::pixel_classes ? data.target_width() : 1);
    return score_of(sum / count, kind == TargetKind::values ? std::nan("")
                                                            : static_cast<double>(right) / classes);
}

Score Evaluator::score_of(double loss, double accuracy) const {
    Score score{loss};
    if (!std::isnan(accuracy)) score.accuracy = accuracy;
    if (model_.positions > 0 && model_.loss == LossKind::cross_entropy)
        score.perplexity = math::exp(loss);
    return score;
}

}  // namespace ganglion
