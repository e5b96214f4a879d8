#pragma once

#include <ganglion/trainer.hpp>

#include "runtime/engine.hpp"

namespace ganglion {

/// A network and a loss, applied to samples of a dataset. Every call is collective.
class Objective {
public:
    /// With no `loss` of the caller's own, it is the built-in one of this kind.
    Objective(Engine& engine, LossKind kind, std::unique_ptr<Loss> loss = {});

    /// Both passes. Returns the batch's loss; one that is not finite is an error, and then no
    /// weight has changed.
    float descend(const Dataset& data, std::span<const Index> samples, const Pass& pass,
                  bool keep_gradients = false);

    /// The outputs, in host memory. The result has no targets, and is valid until the next call.
    LossBatch outputs(const Dataset& data, std::span<const Index> samples);

    /// Calls body(samples) for consecutive batches of a whole dataset, while it returns true.
    bool for_each_batch(const Dataset& data, Index least_batch,
                        const std::function<bool(std::span<const Index>)>& body) const;

    /// Nothing if `interrupted`, which is asked before each batch, says so.
    std::optional<Score> score(const Dataset& data, Index least_batch,
                               const std::function<bool()>& interrupted);

    bool has_classes(const Dataset& data) const;
    /// Throws on every rank unless the data fits the model.
    void check(const Dataset& data) const;

private:
    const Tensor& forward(const Dataset& data, std::span<const Index> samples, const Pass& pass,
                          Share share);
    LossBatch on_host(const Tensor& outputs);
    std::span<const float> losses(const Dataset& data, std::span<const Index> samples,
                                  const Tensor& outputs);
    /// Leaves their losses in `losses_`, and returns how many have the right class.
    Index score_some(const Dataset& data, std::span<const Index> samples);
    void read_targets(const Dataset& data, std::span<const Index> samples);

    Engine& engine_;
    LossKind kind_;
    std::unique_ptr<Criterion> criterion_;
    ReductionTree over_replicas_;
    std::vector<float> targets_;
    std::vector<float> row_;
    std::vector<float> losses_;
    std::vector<float> outputs_;
};

}  // namespace ganglion
