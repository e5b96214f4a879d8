#pragma once

#include <ganglion/trainer.hpp>

#include "data/checks.hpp"
#include "runtime/engine.hpp"
#include "train/augment.hpp"

namespace ganglion {

/// Applies a network and a loss to samples of a dataset. A call that runs the network, and check(),
/// is collective.
class Evaluator {
public:
    /// `own_loss` is for LossKind::custom. If `only_output` is set, the other layers' outputs are
    /// not kept, which saves memory.
    Evaluator(Engine& engine, const TrainOptions& train, Loss* own_loss = nullptr,
              std::optional<std::size_t> only_output = {});

    /// Gives a step the inputs and the targets of some samples. The dataset and the list of samples
    /// must outlive the step. It is not collective.
    void load_batch(const Dataset& data, std::span<const Index> samples, StepData& step,
                    const BatchAugment& augment = {}) const;

    /// What the sum of these samples' losses is divided by: their number, or that of their tokens,
    /// less the share of the targets that is ignored. It is not collective.
    double divisor(const Dataset& data, std::span<const Index> samples,
                   const BatchAugment& augment = {}) const;
    /// Tells a goal in which form load_batch() gives the targets.
    StepGoal with_targets(StepGoal goal, const Dataset& data) const;

    /// The outputs, in host memory. The result has no targets, and is valid until the next call.
    LossBatch outputs(const Dataset& data, std::span<const Index> samples);

    /// Calls body(samples) for consecutive batches of a whole dataset, while it returns true.
    bool for_each_batch(const Dataset& data, Index least_batch,
                        const std::function<bool(std::span<const Index>)>& body) const;

    /// Asks `interrupted` before each batch, and returns nothing as soon as that is true.
    std::optional<Score> score(const Dataset& data, Index least_batch,
                               const std::function<bool()>& interrupted);

    /// `accuracy` is NaN where the targets are not classes.
    Score score_of(double loss, double accuracy) const;

    TargetKind target_kind(const Dataset& data) const;
    /// Throws on every rank unless the data fits the model, and its targets can be augmented.
    void check(const Dataset& data, Augment augment = {}) const;

private:
    StepGoal goal_for(StepGoal::Kind kind, std::span<const Index> samples) const;
    void load_inputs(const Dataset& data, std::span<const Index> samples, StepData& step) const;
    /// Some of the targets of the sample in a slot of the batch, moved as its inputs are.
    void read_targets(const Dataset& data, Index sample, Index slot, Range wanted,
                      const BatchAugment& augment, float* out) const;
    /// The class of each column of a step, or -1 where it is ignored.
    std::vector<float> labels_of(const Dataset& data, std::span<const Index> samples) const;
    /// The features of the targets that this rank's part of the loss needs.
    Range own_targets(TargetKind kind) const;
    LossBatch latest_outputs();
    /// Leaves their losses in `step_`, and returns how many of them get the right class. With a
    /// class for each pixel or position, it counts those.
    Index score_some(const Dataset& data, std::span<const Index> samples);

    Engine& engine_;
    ModelInterface model_;
    Loss* own_loss_;
    std::optional<std::size_t> only_output_;
    StepData step_;
    std::vector<float> outputs_;
};

}  // namespace ganglion
