#pragma once

#include <ganglion/trainer.hpp>

#include "data/checks.hpp"
#include "runtime/engine.hpp"
#include "train/augment.hpp"

namespace ganglion {

/// Applies a network and a loss to samples of a dataset. Every call but target_kind() is
/// collective.
class Evaluator {
public:
    /// `own_loss` is for LossKind::custom. If `only_output` is set, the other layers' outputs are
    /// not kept, which saves memory.
    Evaluator(Engine& engine, LossKind kind, Loss* own_loss = nullptr,
              std::optional<std::size_t> only_output = {});

    /// Gives a step the inputs and the targets of some samples. The dataset and the list of samples
    /// must outlive the step. It is not collective.
    void load_batch(const Dataset& data, std::span<const Index> samples, StepData& step,
                    const BatchAugment& augment = {}) const;

    /// The outputs, in host memory. The result has no targets, and is valid until the next call.
    LossBatch outputs(const Dataset& data, std::span<const Index> samples);

    /// Calls body(samples) for consecutive batches of a whole dataset, while it returns true.
    bool for_each_batch(const Dataset& data, Index least_batch,
                        const std::function<bool(std::span<const Index>)>& body) const;

    /// Asks `interrupted` before each batch, and returns nothing as soon as that is true.
    std::optional<Score> score(const Dataset& data, Index least_batch,
                               const std::function<bool()>& interrupted);

    TargetKind target_kind(const Dataset& data) const;
    /// Throws on every rank unless the data fits the model, and its targets can be augmented.
    void check(const Dataset& data, Augment augment = {}) const;

private:
    void run(StepGoal::Kind kind, Index samples, bool per_pixel = false);
    /// The features of the targets that this rank's part of the loss needs.
    Range own_targets(TargetKind kind) const;
    LossBatch latest_outputs();
    /// Leaves their losses in `step_`, and returns how many of them get the right class. With a
    /// class for each pixel, it counts the pixels.
    Index score_some(const Dataset& data, std::span<const Index> samples);

    Engine& engine_;
    LossKind kind_;
    Loss* own_loss_;
    std::optional<std::size_t> only_output_;
    StepData step_;
    std::vector<float> outputs_;
};

}  // namespace ganglion
