#pragma once

#include <memory>
#include <span>
#include <vector>

#include <ganglion/communicator.hpp>

#include "backend/tensor.hpp"
#include "comm/array_sums.hpp"
#include "layers/parameter.hpp"
#include "partition/placement.hpp"

namespace ganglion {

/// This replica's part of a batch.
struct Share {
    Index batch = 0;  ///< the samples of all replicas
    Index first = 0;
    /// It has none. It then goes through the motions with one sample, which counts for nothing.
    bool idle = false;
};

/// One trip through the network.
struct Pass {
    bool training = false;
    Index step = 0;  ///< counted from 1
    Index sample_grain = 1;
    /// If set, the backward pass updates each parameter. If not, it stores the gradients.
    const Update* update = nullptr;
    /// For a stage that `undoes_activation`: that of the layer before, and that layer's output.
    Activation undo = Activation::identity;
    const float* saved = nullptr;
    Share share{};
};

/// What a stage is made from. All of it outlives the stage.
struct StageSetting {
    const Communicator& ranks;  ///< of this replica
    ArraySum& over_replicas;
    Backend& backend;
    const GraphNode& layer;
    const LayerPlacement& placed;
    Index position;
    std::uint64_t seed;
};

/// One rank's share of one layer's computing, without the activation function. The tensors have
/// the layouts of the layer's placement.
class Stage {
public:
    explicit Stage(const StageSetting& setting) : setting_(setting) {}
    Stage(const Stage&) = delete;
    Stage& operator=(const Stage&) = delete;
    virtual ~Stage() = default;

    virtual void forward(const Tensor& input, Tensor& output, const Pass& pass) = 0;

    /// `terms` are this rank's terms of the input gradient; the first layer is given none.
    virtual void backward(const Tensor& input, const Tensor& delta, std::span<Tensor* const> terms,
                          const Pass& pass) = 0;

    /// What is left of the backward pass. It runs while the input gradient is on its way.
    virtual void finish_backward(const Tensor& /*input*/, const Tensor& /*delta*/,
                                 const Pass& /*pass*/) {}

    std::vector<Parameter> parameters;

    // Each of these saves a pass over memory.
    bool applies_activation = false;  ///< forward applies the layer's activation function itself
    bool undoes_activation = false;   ///< backward applies the derivative of `Pass::undo`

    bool spans_replicas = false;  ///< its gradients are already those of the whole batch

protected:
    StageSetting setting_;
};

std::unique_ptr<Stage> make_stage(const Dense& spec, const StageSetting& setting);
std::unique_ptr<Stage> make_stage(const Dropout& spec, const StageSetting& setting);
std::unique_ptr<Stage> make_stage(const LayerNorm& spec, const StageSetting& setting);
std::unique_ptr<Stage> make_stage(const Conv& spec, const StageSetting& setting);
std::unique_ptr<Stage> make_stage(const MaxPool& spec, const StageSetting& setting);
std::unique_ptr<Stage> make_stage(const AvgPool& spec, const StageSetting& setting);
std::unique_ptr<Stage> make_stage(const BatchNorm& spec, const StageSetting& setting);

}  // namespace ganglion
