#include "scores/evaluator.hpp"

#include <numeric>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"
#include "data/image_array.hpp"
#include "scores/example_batches.hpp"

namespace ganglion {
namespace {

bool are_images(TargetKind kind, Shape output) {
    return kind != TargetKind::classes && output.pixels() > 1;
}

/// The target of a pixel that a shift uncovers, which must not teach a class. A class's number can
/// be left out of the loss, and probabilities repeat those of the nearest pixel.
std::optional<float> border_target(TargetKind kind, const ModelInterface& model) {
    if (kind == TargetKind::pixel_classes) return -1;
    return model.has_logits() ? std::nullopt : std::optional(0.0F);
}

}  // namespace

Evaluator::Evaluator(Engine& engine, const TrainOptions& train, Loss* own_loss,
                     std::optional<std::size_t> only_output, std::optional<std::size_t> output)
    : engine_(engine),
      output_(output.value_or(engine.graph().last_output())),
      model_(ModelInterface::of_output(engine.graph(), train, output_)),
      settings_{train.class_weights.values, model_.has_logits() ? train.label_smoothing : 0,
                train.huber_delta,
                model_.loss == LossKind::bce &&
                    engine.graph().layers[engine.graph().outputs[output_].position].activation ==
                        Activation::sigmoid},
      is_weighted_(train.class_weights),
      own_loss_(own_loss),
      only_output_(only_output) {
    const RunOptions& run = engine.options();
    if (!only_output_ && (run.microbatch > 0 || run.recompute || run.stages > 1 ||
                          engine.graph().model.is_partly_frozen()))
        only_output_ = engine.graph().outputs[output_].position;
}

TargetKind Evaluator::target_kind(const Dataset& data) const {
    return ganglion::target_kind(data, model_);
}

void Evaluator::check(const Dataset& data, Augment augment) const {
    const Shape input = engine_.graph().model.input;
    const Shape output = model_.output;
    engine_.ranks().agree([&] {
        check_inputs(data, model_);
        check_targets(data, model_);
        check_class_weights(data);
        if (augment.resized_crop && are_images(target_kind(data), output))
            throw SettingError("data.augment",
                               "cannot have resized_crop where the targets are images too");
        const bool can_move = augment.shift > 0 ? output.with_channels(input.channels) == input
                                                : !augment.flip || output.axes == input.axes;
        if (can_move || !are_images(target_kind(data), output)) return;
        throw SettingError("data.augment",
                           fmt::format("cannot move targets of {} with inputs of {}: a shift needs "
                                       "the same pixels in both, and a flip the same axes",
                                       format_shape(output), format_shape(input)));
    });
}

Index Evaluator::weighed_classes(const Dataset& data) const {
    if (model_.loss == LossKind::bce) return 2;
    return target_kind(data) == TargetKind::pixel_classes ? model_.output.channels
                                                          : model_.output.size();
}

void Evaluator::check_class_weights(const Dataset& data) const {
    if (!is_weighted_) return;
    if (!model_.output_name.empty())
        throw SettingError("train.class_weights", "is not for a model with named outputs");
    if (has_next_tokens(data))
        throw SettingError("train.class_weights",
                           "is not for examples, whose own weights do that work");
    if (model_.loss == LossKind::bce && model_.output.channels > 1) {
        throw SettingError(
            "train.class_weights",
            fmt::format("weighs the two classes of one output under bce, but the last layer has {}",
                        model_.output.channels));
    }
    const Index given = std::ssize(settings_.class_weights);
    if (given == 0 || given == weighed_classes(data)) return;
    throw SettingError("train.class_weights",
                       fmt::format("has {}, but there are {} classes", counted(given, "weight"),
                                   weighed_classes(data)));
}

std::vector<float> Evaluator::balanced_weights(const Dataset& train) const {
    std::vector<double> counts(weighed_classes(train));
    std::vector<float> targets(train.target_width());
    const bool are_labels = target_kind(train) != TargetKind::values;
    for (Index sample = 0; sample < train.size(); ++sample) {
        read_targets(train, sample, 0, {0, train.target_width()}, {}, targets.data());
        for (std::size_t i = 0; i < targets.size(); ++i) {
            if (are_labels) {
                if (targets[i] >= 0) ++counts[static_cast<std::size_t>(targets[i])];
            } else if (model_.loss == LossKind::bce) {
                counts[0] += 1 - targets[i];
                counts[1] += targets[i];
            } else {
                counts[i % counts.size()] += targets[i];
            }
        }
    }
    const auto present =
        std::count_if(counts.begin(), counts.end(), [](double count) { return count > 0; });
    const double mean =
        std::accumulate(counts.begin(), counts.end(), 0.0) / static_cast<double>(present);
    std::vector<float> weights(counts.size());
    std::transform(counts.begin(), counts.end(), weights.begin(),
                   [&](double count) { return count > 0 ? static_cast<float>(mean / count) : 1; });
    return weights;
}

Range Evaluator::own_targets(TargetKind kind) const {
    const int rank = engine_.groups().stage.rank();
    if (kind != TargetKind::pixel_classes)
        return engine_.placement().losses[output_].owners.of(rank);
    const Range band = engine_.placement().pixel_losses[output_].bands.of(rank);
    const Index columns = model_.output.columns;
    return {band.begin * columns, band.end * columns};
}

bool Evaluator::gives_labels(const Dataset& data) const {
    return target_kind(data) == TargetKind::classes && model_.loss != LossKind::custom;
}

std::optional<Index> Evaluator::positions_of(const Dataset& data,
                                             std::span<const Index> batch) const {
    return has_examples(data) ? std::optional(padded_length(data, batch, model_.positions))
                              : std::nullopt;
}

LossGoal Evaluator::loss_goal(const Dataset& data) const {
    return {.output = output_,
            .kind = model_.loss,
            .per_pixel = target_kind(data) == TargetKind::pixel_classes,
            .labels = gives_labels(data),
            .weighted = has_next_tokens(data),
            .settings = settings_};
}

void Evaluator::load_inputs(const Dataset& data, std::span<const Index> samples,
                            const StepGoal& goal, StepData& step,
                            const BatchAugment& augment) const {
    step.own_loss = own_loss_;
    step.tokens.clear();
    step.sequences.clear();
    if (goal.positions) return load_examples(data, samples, *goal.positions, step);
    step.read_inputs = [&data, samples](Index slot, Range features, float* out) {
        // Shuffled rows are in no cache.
        if (slot + 2 < std::ssize(samples))
            data.input_array().prefetch(data.row(samples[slot + 2]), features);
        data.read_inputs(samples[slot], features, out);
    };
    if (augment.crops())
        step.read_inputs =
            std::bind_front(&Dataset::read_inputs, augment.cropped(data, samples, model_.input));
    if (!augment) return;
    step.read_inputs = [augment, shape = model_.input, plain = step.read_inputs](
                           Index slot, Range features, float* out) {
        augment.read(slot, shape, features, std::bind_front(std::cref(plain), slot), 0, out);
    };
}

void Evaluator::read_targets(const Dataset& data, Index sample, Index slot, Range wanted,
                             const BatchAugment& augment, float* out) const {
    const TargetKind kind = target_kind(data);
    const auto read = std::bind_front(&Dataset::read_targets, &data, sample);
    if (augment && are_images(kind, model_.output)) {
        augment.read(slot,
                     kind == TargetKind::values ? model_.output : model_.output.with_channels(1),
                     wanted, read, border_target(kind, model_), out);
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
    if (has_next_tokens(data))
        return static_cast<double>(std::max<Index>(target_count(data, samples, model_), 1));
    const Index columns = model_.columns_per_sample();
    const std::vector<float>& weights = settings_.class_weights;
    const bool are_labels =
        model_.loss == LossKind::cross_entropy && target_kind(data) != TargetKind::values;
    const bool has_border = augment.shifts() && target_kind(data) == TargetKind::pixel_classes;
    if (!model_.ignore_class && !has_border && (weights.empty() || !are_labels))
        return static_cast<double>(std::ssize(samples) * columns);
    std::vector<float> labels(data.target_width());
    double kept = 0;
    for (Index slot = 0; slot < std::ssize(samples); ++slot) {
        read_targets(data, samples[slot], slot, {0, data.target_width()}, augment, labels.data());
        for (const float label : labels) {
            if (label >= 0) kept += weights.empty() ? 1 : weights[static_cast<std::size_t>(label)];
        }
    }
    // The loss of an image of classes is already a mean over all its pixels.
    const Index pixels =
        target_kind(data) == TargetKind::pixel_classes ? model_.output.pixels() : 1;
    return (kept > 0 ? kept : 1) / static_cast<double>(pixels);
}

void Evaluator::load_targets(const Dataset& data, std::span<const Index> samples,
                             const StepGoal& goal, LossData& loss,
                             const BatchAugment& augment) const {
    if (has_next_tokens(data)) {
        loss = next_tokens(data, samples, goal.positions.value(), model_);
        return;
    }
    if (gives_labels(data)) {
        loss.targets = labels_of(data, samples);
        return;
    }
    const TargetKind kind = target_kind(data);
    const Range own = own_targets(kind);
    const Index each = model_.columns_per_sample();
    const Index columns = std::ssize(samples) * each;
    loss.targets.assign(own.size() * columns, 0);
    if (kind == TargetKind::classes) {
        const std::vector<float> labels = labels_of(data, samples);
        for (Index column = 0; column < columns; ++column) {
            const auto label = static_cast<Index>(labels[column]);
            if (own.contains(label)) loss.targets[(label - own.begin) * columns + column] = 1;
        }
        return;
    }
    std::vector<float> row(own.size());
    for (Index column = 0; column < columns && !own.empty(); ++column) {
        read_targets(data, samples[column / each], column / each,
                     own.shifted(column % each * model_.output.size()), augment, row.data());
        for (Index i = 0; i < own.size(); ++i) loss.targets[i * columns + column] = row[i];
    }
}

StepGoal Evaluator::goal_for(StepGoal::Kind kind, const Dataset& data,
                             std::span<const Index> samples) const {
    return {.kind = kind,
            .share = BatchShare::whole(std::ssize(samples)),
            .losses = {{.output = output_, .kind = model_.loss}},
            .only_output = only_output_,
            .positions = positions_of(data, samples)};
}

LossBatch Evaluator::latest_outputs() {
    outputs_ = engine_.final_outputs();
    const StepSetting& step = engine_.program()->step;
    return {engine_.loss_tree(), step.columns_of(step.output_layer()), outputs_, {}};
}

LossBatch Evaluator::outputs(const Dataset& data, std::span<const Index> samples) {
    const StepGoal goal = goal_for(StepGoal::Kind::predict, data, samples);
    load_inputs(data, samples, goal, step_);
    engine_.run_step(goal, step_);
    return latest_outputs();
}

bool Evaluator::for_each_batch(const Dataset& data, Index least_batch,
                               const std::function<bool(std::span<const Index>)>& body) const {
    // No result depends on the batch size here, so it is what fills the kernels without taking
    // more than a few tens of MiB.
    Index features = engine_.graph().model.input.size();
    for (const GraphNode& layer : engine_.graph().layers)
        features += layer.output.size() * layer.columns();
    const Index replicas = engine_.options().replicas;
    Index batch = std::max(least_batch, std::clamp<Index>((1 << 21) / features, 1, 256) * replicas);
    // Short examples go together, or each would take a pass over all the weights.
    if (has_examples(data)) batch = std::max(batch, 512 / data.features() * replicas);
    if (const Index most = engine_.options().microbatch) batch = std::min(batch, most * replicas);
    const bool decodes = engine_.coordinates().stage == 0 &&
                         dynamic_cast<const ImageArray*>(&data.input_array()) != nullptr;
    std::vector<Index> samples;
    for (Index first = 0, hinted = 0; first < data.size(); first += batch) {
        for (; decodes && hinted < std::min(first + 2 * batch, data.size()); ++hinted)
            data.input_array().read_ahead(data.row(hinted));
        samples.resize(std::min(batch, data.size() - first));
        std::iota(samples.begin(), samples.end(), first);
        if (!body(samples)) return false;
    }
    return true;
}

const LossData& Evaluator::run_loss(const Dataset& data, std::span<const Index> samples) {
    StepGoal goal = goal_for(StepGoal::Kind::score, data, samples);
    goal.losses = {loss_goal(data)};
    load_inputs(data, samples, goal, step_);
    load_targets(data, samples, goal, step_.losses[0]);
    engine_.run_step(goal, step_);
    return step_.losses[0];
}

}  // namespace ganglion
