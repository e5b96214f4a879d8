#include "scores/objective.hpp"

#include "data/named.hpp"
#include "scores/scoring.hpp"

namespace ganglion {

Objective::Objective(Engine& engine, const TrainOptions& train, Loss* own_loss, bool saves_memory)
    : graph_(engine.graph()), ranks_(engine.ranks()), model_(ModelInterface::of(graph_, train)) {
    outputs_.reserve(graph_.outputs.size());
    for (const GraphOutput& output : graph_.outputs)
        outputs_.emplace_back(engine, train, own_loss,
                              saves_memory ? std::optional(output.position) : std::nullopt,
                              outputs_.size());
}

Dataset Objective::for_last(const Dataset& data) const {
    return with_one_target(data, graph_.last_output());
}

void Objective::check(const Dataset& data, Augment augment) const {
    if (!model_.outputs.empty()) ranks_.agree([&] { require_named_targets(data, model_); });
    for (std::size_t i = 0; i < outputs_.size(); ++i)
        outputs_[i].check(with_one_target(data, i), augment);
}

void Objective::load_step(const Dataset& data, std::span<const Index> batch,
                          const std::function<BatchAugment(Index)>& augment_from, StepGoal& goal,
                          StepData& step) const {
    const std::span<const Index> own = batch.subspan(goal.share.own.begin, goal.share.samples());
    const BatchAugment augment = augment_from(goal.share.own.begin);
    goal.positions = outputs_[0].positions_of(data, batch);
    outputs_[0].load_inputs(data, own, goal, step, augment);
    step.losses.resize(outputs_.size());
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
        const Evaluator& output = outputs_[i];
        const Dataset part = with_one_target(data, i);
        goal.losses[i] = output.loss_goal(part);
        output.load_targets(part, own, goal, step.losses[i], augment);
        const double divisor = output.divisor(part, batch, augment_from(0));
        if (model_.outputs.empty()) {
            step.divisor = static_cast<float>(divisor);
            return;
        }
        // Each output has a divisor of its own, which therefore goes into its weights.
        goal.losses[i].weighted = true;
        step.losses[i].weights.assign(own.size() * output.model().columns_per_sample(),
                                      static_cast<float>(graph_.outputs[i].weight / divisor));
    }
}

std::optional<Score> Objective::score(const Dataset& data, Index least_batch,
                                      const std::function<bool()>& interrupted) {
    if (model_.outputs.empty()) return ganglion::score(last(), data, least_batch, interrupted);
    std::vector<Score> each;
    double sum = 0;
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
        const std::optional<Score> found =
            ganglion::score(outputs_[i], with_one_target(data, i), least_batch, interrupted);
        if (!found) return {};
        each.push_back(*found);
        each.back().name = graph_.outputs[i].name;
        sum += graph_.outputs[i].weight * found->loss;
    }
    Score whole = each[graph_.last_output()];
    whole.name.clear();
    whole.loss = sum;
    whole.perplexity.reset();
    whole.outputs = std::move(each);
    return whole;
}

}  // namespace ganglion
