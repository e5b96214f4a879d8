#pragma once

#include <ganglion/trainer.hpp>

#include "data/augment.hpp"
#include "data/checks.hpp"
#include "runtime/engine.hpp"

namespace ganglion {

/// Applies a network and the loss of one of its outputs to samples, which have that output's
/// targets. A call that runs the network, and check(), is collective.
class Evaluator {
public:
    /// `own_loss` is for LossKind::custom. If `only_output` is set, the other layers' outputs are
    /// not kept, which saves memory. A layout that is meant to save memory keeps only the last, and
    /// so does a model that is partly frozen. `output` counts Graph::outputs, and is by default the
    /// last layer.
    Evaluator(Engine& engine, const TrainOptions& train, Loss* own_loss = nullptr,
              std::optional<std::size_t> only_output = {}, std::optional<std::size_t> output = {});

    /// Gives a step the inputs of some samples. The dataset and the list of samples must outlive
    /// the step. It is not collective.
    void load_inputs(const Dataset& data, std::span<const Index> samples, const StepGoal& goal,
                     StepData& step, const BatchAugment& augment = {}) const;
    /// This rank's part of their targets. It is not collective.
    void load_targets(const Dataset& data, std::span<const Index> samples, const StepGoal& goal,
                      LossData& loss, const BatchAugment& augment = {}) const;

    /// What the sum of these samples' losses is divided by: their number, or that of their tokens.
    /// A target that is a class counts by its weight, and an ignored one not at all. It is not
    /// collective.
    double divisor(const Dataset& data, std::span<const Index> samples,
                   const BatchAugment& augment = {}) const;
    /// The settings of the loss, and the form in which load_targets() gives the targets.
    LossGoal loss_goal(const Dataset& data) const;
    /// The value of StepGoal::positions for a whole batch.
    std::optional<Index> positions_of(const Dataset& data, std::span<const Index> batch) const;

    /// The outputs, in host memory. The result has no targets, and is valid until the next call.
    LossBatch outputs(const Dataset& data, std::span<const Index> samples);

    /// Calls body(samples) for consecutive batches of a whole dataset, while it returns true.
    bool for_each_batch(const Dataset& data, Index least_batch,
                        const std::function<bool(std::span<const Index>)>& body) const;

    /// Runs the network and the loss. The result has this rank's `targets`, and the engine has the
    /// losses.
    const LossData& run_loss(const Dataset& data, std::span<const Index> samples);
    /// The outputs of the latest call, as outputs() gives them.
    LossBatch latest_outputs();
    /// The class of each column of a step, or -1 where it is ignored. It is not collective.
    std::vector<float> labels_of(const Dataset& data, std::span<const Index> samples) const;

    /// Weights that are inverse to the number of targets of each class. It is not collective.
    std::vector<float> balanced_weights(const Dataset& train) const;
    void set_class_weights(std::vector<float> weights) {
        settings_.class_weights = std::move(weights);
    }

    Engine& engine() const { return engine_; }
    const ModelInterface& model() const { return model_; }
    /// The output of `bce` above which class 1 is predicted.
    float threshold() const { return settings_.of_probabilities ? 0.5F : 0; }

    /// The features of the targets that this rank's part of the loss needs.
    Range own_targets(TargetKind kind) const;
    TargetKind target_kind(const Dataset& data) const;
    /// Throws on every rank unless the data fits the model, and its targets can be augmented.
    void check(const Dataset& data, Augment augment = {}) const;

private:
    StepGoal goal_for(StepGoal::Kind kind, const Dataset& data,
                      std::span<const Index> samples) const;
    /// Classes reach a built-in loss as their numbers, and a program's own loss as ones and zeros.
    bool gives_labels(const Dataset& data) const;
    /// Some of the targets of the sample in a slot of the batch, moved as its inputs are.
    void read_targets(const Dataset& data, Index sample, Index slot, Range wanted,
                      const BatchAugment& augment, float* out) const;
    /// How many weights the loss takes: two for `bce`, and otherwise one for each class.
    Index weighed_classes(const Dataset& data) const;
    void check_class_weights(const Dataset& data) const;

    Engine& engine_;
    std::size_t output_;
    ModelInterface model_;
    LossSettings settings_;
    bool is_weighted_;
    Loss* own_loss_;
    std::optional<std::size_t> only_output_;
    StepData step_;
    std::vector<float> outputs_;
};

}  // namespace ganglion
