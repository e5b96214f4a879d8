#include "layers/losses.hpp"

#include <ganglion/adjoint.hpp>
#include <ganglion/float_mode.hpp>

#include "layers/split_sums.hpp"

namespace ganglion {
namespace {

/// What every kind of loss reads and writes for one microbatch.
struct LossViews {
    ProgramBuilder& program;
    TreeShape tree;
    TargetFeed targets;
    View outputs;
    View losses;
    const Views& gradients;
};

/// `Formula` is one of those in backend/loss_formulas.hpp, with whatever it needs besides its
/// arrays.
template <class Formula>
void add_built_in(const LossViews& views, Formula formula) {
    ProgramBuilder& program = views.program;
    const LossGoal& goal = program.step.goal.losses[views.targets.loss];
    const Range own = views.tree.elements({program.step.rank, program.step.rank + 1});
    const Index samples = program.samples();
    View targets = program.load(views.targets, (goal.labels ? 1 : own.size()) * samples);
    // Only cross entropy reads labels as they are. The other losses get them as ones and zeros.
    if (goal.labels && !std::is_same_v<Formula, LabelCrossEntropy>) {
        const View labels = std::exchange(targets, program.scratch(own.size() * samples));
        program.add(Map{own.size(), samples, OneHot{labels, targets, samples, own.begin}});
    }
    const Index all = views.tree.elements({0, views.tree.items->ranks()}).size();
    static_cast<LossArrays&>(formula) = {views.outputs, targets, samples, own.begin,
                                         static_cast<float>(all)};
    if constexpr (requires { formula.mix; })
        formula.mix.weights = program.constants(goal.settings.class_weights);
    const View sums = fold_over_neurons(program, views.tree, formula);
    if (program.step.goal.cache_columns > 0)
        program.program.results.loss_sums = ProgramBuilder::keep(sums);
    const View weights =
        goal.weighted ? program.load(WeightFeed{views.targets.columns, views.targets.loss}, samples)
                      : View();
    program.add(Map{1, samples, SampleLosses<Formula>{formula, sums, views.losses, weights}});
    for (const View& gradient : views.gradients)
        program.add(
            Map{own.size(), samples,
                LossGradient<Formula>{formula, sums, gradient, program.divisor(), weights}});
}

/// A program's own loss works in host memory, and sends its own messages.
void add_own_loss(const LossViews& views) {
    const auto evaluate = [feed = views.targets](const HostArrays& arrays) {
        const StandardFloatMode mode;
        std::vector<float> targets(arrays.inputs[0].size());
        fill(feed, arrays.step, targets);
        std::vector<float>& gradient = arrays.outputs[1];
        arrays.step.own_loss->evaluate(
            {*arrays.tree, feed.columns.size(), arrays.inputs[0], targets}, arrays.outputs[0],
            gradient);
        for (float& value : gradient) value /= arrays.step.divisor;
    };
    const View gradient = views.program.scratch(views.outputs.size());
    views.program.add(
        HostCall{"own_loss", evaluate, {views.outputs}, {views.losses, gradient}, views.tree});
    for (const View& term : views.gradients) views.program.copy(gradient, term);
}

template <class Operator>
auto reduce_outputs(const LossBatch& batch, Operator op) {
    const auto term = [&](Index output, Index sample) {
        return op.lift(batch.outputs[batch.at(output, sample)], output);
    };
    return batch.tree.reduce<StateOf<float, Operator>>(batch.samples, term, op);
}

}  // namespace

void add_loss(ProgramBuilder& program, std::size_t which, const View& outputs,
              const Views& gradients) {
    const StepSetting& step = program.step;
    const LossGoal& goal = step.goal.losses[which];
    const Index all_columns = step.columns_of(step.layer_of(goal));
    TensorId& losses = program.program.results.losses[which];
    if (losses == TensorId::none) {
        losses = ProgramBuilder::keep(program.scratch(all_columns).named(nullptr, "losses"));
        program.program[losses].sharing = Sharing::none;
    }
    LossViews views{program,
                    loss_tree_shape(step.graph, step.placement, goal.output),
                    {all_columns, program.columns(), which},
                    outputs,
                    program.program.view(losses).part(program.columns()),
                    gradients};
    const LossSettings& settings = goal.settings;
    const auto mix_of = [smoothing = settings.label_smoothing](Index classes) {
        return TargetMix{{}, 1 - smoothing, smoothing / static_cast<float>(classes)};
    };
    const Shape shape = step.placed(goal).input().reads.shape;
    if (goal.per_pixel) {
        const Split& bands = step.placed(goal).bands;
        views.tree = {&bands, shape.columns, shape.columns};  // a leaf is one row of pixels
        return add_built_in(views, PixelCrossEntropy{{},
                                                     shape.channels,
                                                     bands.of(step.rank).size() * shape.columns,
                                                     mix_of(shape.channels)});
    }
    switch (goal.kind) {
        case LossKind::custom: return add_own_loss(views);
        case LossKind::mse: return add_built_in(views, MeanSquare{});
        case LossKind::l1_lmax: return add_built_in(views, MeanPlusMax{});
        case LossKind::l1: return add_built_in(views, Huber{});
        case LossKind::huber:
            return add_built_in(views, Huber{{}, settings.huber_delta, settings.huber_delta});
        case LossKind::bce:
            return add_built_in(views,
                                BinaryCrossEntropy{{}, mix_of(2), settings.of_probabilities});
        case LossKind::cross_entropy: break;
    }
    if (goal.labels) return add_built_in(views, LabelCrossEntropy{{}, mix_of(shape.size())});
    add_built_in(views, CrossEntropy{{}, mix_of(shape.size())});
}

std::vector<Index> predicted_classes(const LossBatch& batch) {
    std::vector<Index> classes;
    for (const Located<float>& best : reduce_outputs(batch, ArgMax()))
        classes.push_back(best.index);
    return classes;
}

std::vector<Index> largest_of_each(std::span<const float> outputs, Index classes) {
    const Index count = std::ssize(outputs) / classes;
    const ArgMax op;
    std::vector<Index> found(count);
    for (Index i = 0; i < count; ++i) {
        auto best = op.lift(outputs[i], 0);
        for (Index c = 1; c < classes; ++c) best = op(best, op.lift(outputs[c * count + i], c));
        found[i] = best.index;
    }
    return found;
}

void softmax(const LossBatch& batch, std::span<float> probabilities) {
    // The softmax is the gradient of log-sum-exp.
    const LogSumExp op;
    const auto sums = reduce_outputs(batch, op);
    for (Index i = 0; i < std::ssize(probabilities); ++i)
        probabilities[i] = op.post(batch.outputs[i], {}, op.pre(sums[i % batch.samples], 1.0F));
}

}  // namespace ganglion
