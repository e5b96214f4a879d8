#include "train/evaluator.hpp"

#include <bit>
#include <numeric>

#include <fmt/format.h>

#include "base/text.hpp"
#include "comm/activity.hpp"
#include "data/array.hpp"
#include "layers/losses.hpp"

namespace ganglion {
namespace {

void load_inputs(const Dataset& data, std::span<const Index> samples, StepData& step) {
    step.read_inputs = [&data, samples](Index slot, Range features, float* out) {
        // Shuffled rows are in no cache.
        if (slot + 2 < std::ssize(samples))
            data.input_array().prefetch(data.row(samples[slot + 2]), features);
        data.read_inputs(samples[slot], features, out);
    };
}

Index class_of(const Dataset& data, Index sample) {
    float label = 0;
    data.read_targets(sample, {0, 1}, &label);
    return static_cast<Index>(label);
}

bool are_images(TargetKind kind, Shape output) {
    return kind != TargetKind::classes && output.pixels() > 1;
}

}  // namespace

Evaluator::Evaluator(Engine& engine, LossKind kind, Loss* own_loss,
                     std::optional<std::size_t> only_output)
    : engine_(engine), kind_(kind), own_loss_(own_loss), only_output_(only_output) {}

TargetKind Evaluator::target_kind(const Dataset& data) const {
    return ganglion::target_kind(data, engine_.graph().output(), kind_);
}

void Evaluator::check(const Dataset& data, Augment augment) const {
    const Shape input = engine_.graph().model.input;
    const Shape output = engine_.graph().output();
    engine_.ranks().agree([&] {
        check_inputs(data, input);
        check_targets(data, output, kind_);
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

void Evaluator::load_batch(const Dataset& data, std::span<const Index> samples, StepData& step,
                           const BatchAugment& augment) const {
    load_inputs(data, samples, step);
    if (augment) {
        step.read_inputs = [augment, shape = engine_.graph().model.input, plain = step.read_inputs](
                               Index slot, Range features, float* out) {
            augment.read(slot, shape, features, std::bind_front(std::cref(plain), slot), out);
        };
    }
    step.own_loss = own_loss_;
    const TargetKind kind = target_kind(data);
    const Range own = own_targets(kind);
    const Index count = std::ssize(samples);
    const Shape output = engine_.graph().output();
    step.targets.assign(own.size() * count, 0);
    std::vector<float> row(kind == TargetKind::classes ? 0 : own.size());
    for (Index slot = 0; slot < count && !own.empty(); ++slot) {
        if (kind == TargetKind::classes) {
            const Index label = class_of(data, samples[slot]);
            if (own.contains(label)) step.targets[(label - own.begin) * count + slot] = 1;
            continue;
        }
        const auto read = std::bind_front(&Dataset::read_targets, &data, samples[slot]);
        if (augment && are_images(kind, output)) {
            augment.read(slot, kind == TargetKind::values ? output : output.with_channels(1), own,
                         read, row.data());
        } else {
            read(own, row.data());
        }
        for (Index i = 0; i < own.size(); ++i) step.targets[i * count + slot] = row[i];
    }
}

void Evaluator::run(StepGoal::Kind kind, Index samples, bool per_pixel) {
    engine_.run_step({.kind = kind,
                      .share = BatchShare::whole(samples),
                      .loss = kind_,
                      .only_output = only_output_,
                      .per_pixel = per_pixel},
                     step_);
}

LossBatch Evaluator::latest_outputs() {
    outputs_ = engine_.final_outputs();
    return {engine_.loss_tree(), engine_.schedule()->samples(), outputs_, {}};
}

LossBatch Evaluator::outputs(const Dataset& data, std::span<const Index> samples) {
    load_inputs(data, samples, step_);
    run(StepGoal::Kind::predict, std::ssize(samples));
    return latest_outputs();
}

bool Evaluator::for_each_batch(const Dataset& data, Index least_batch,
                               const std::function<bool(std::span<const Index>)>& body) const {
    // No result depends on the batch size here, so it is what fills the kernels without taking
    // more than a few tens of MiB.
    Index features = engine_.graph().model.input.size();
    for (const GraphNode& layer : engine_.graph().layers) features += layer.output.size();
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
    run(StepGoal::Kind::score, std::ssize(samples), kind == TargetKind::pixel_classes);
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
    for (std::size_t slot = 0; slot < samples.size(); ++slot)
        right += class_of(data, samples[slot]) == classes[slot] ? 1 : 0;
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
        std::vector<std::uint64_t> bits(samples.size());
        if (!own.empty()) right += score_some(data, samples.subspan(own.begin, own.size()));
        for (Index i = 0; i < own.size(); ++i)
            bits[own.begin + i] = std::bit_cast<std::uint32_t>(step_.losses[i]);
        engine_.groups().counterparts.sum(bits);
        for (const std::uint64_t each : bits)
            all.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(each)));
        return true;
    });
    if (!whole) return {};
    right = engine_.groups().counterparts.sum(right);
    const auto count = static_cast<double>(data.size());
    Score result{ordered_sum<double>(data.size(), input_leaf,
                                     [&](double sum, Index i) { return sum + all[i]; }) /
                 count};
    if (target_kind(data) != TargetKind::values)
        result.accuracy =
            static_cast<double>(right) / (count * static_cast<double>(data.target_width()));
    return result;
}

}  // namespace ganglion
