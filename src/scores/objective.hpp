#pragma once

#include "scores/evaluator.hpp"

namespace ganglion {

/// What training minimises: the loss of the model's output, or the weighted sum of those of
/// several.
class Objective {
public:
    /// With `saves_memory`, a pass keeps the output of no layer but the one that is scored.
    Objective(Engine& engine, const TrainOptions& train, Loss* own_loss = nullptr,
              bool saves_memory = false);

    /// Collective. Throws on every rank unless the data fits the model, and its targets can be
    /// augmented.
    void check(const Dataset& data, Augment augment = {}) const;

    /// Completes a goal of training on `batch`, and gives the step this replica's share of that.
    /// augment_from(slot) is the augmentation of the batch from that slot on.
    void load_step(const Dataset& data, std::span<const Index> batch,
                   const std::function<BatchAugment(Index)>& augment_from, StepGoal& goal,
                   StepData& step) const;

    /// Collective. As score() in scoring.hpp, with one pass over the data for each output.
    std::optional<Score> score(
        const Dataset& data, Index least_batch,
        const std::function<bool()>& interrupted = [] { return false; });

    const ModelInterface& model() const { return model_; }
    /// That of the last layer, and the data as it takes it.
    Evaluator& last() { return outputs_[graph_.last_output()]; }
    Dataset for_last(const Dataset& data) const;

private:
    const Graph& graph_;
    const Communicator& ranks_;
    ModelInterface model_;
    std::vector<Evaluator> outputs_;
};

}  // namespace ganglion
