#pragma once

// What the file of a built-in layer needs. docs/adding-a-layer.md shows how to write one.

#include <ganglion/layer_type.hpp>

#include "backend/random.hpp"
#include "schedule/frame.hpp"

namespace ganglion {

/// What an Op is made from. All of it outlives the Op.
struct OpSetting {
    StepSchedule& schedule;
    const GraphNode& layer;
    const LayerPlacement& placed;
    std::span<const ParameterLayout> parameters;  ///< in the order of GraphNode::parameters
};

/// The tensors of a layer's backward pass. They have the layouts of its placement.
struct BackwardTensors {
    TensorId input;
    TensorId delta;  ///< the gradient of the output, from before the activation function
    TensorIds
        terms;  ///< this rank's terms of the input's gradient; none if the layer has no source
    /// For an Op that `fuses_derivative`: the source's activation function, whose derivative it
    /// must apply to its one term, and the values that the derivative is taken at.
    Activation fused_derivative = Activation::identity;
    TensorId saved = TensorId::none;
};

/// Adds one rank's share of a layer's work to a schedule. An Op is made for one schedule, and lives
/// as long as it does, so the actions may capture `this`.
class LayerType::Op : protected OpSetting {
public:
    explicit Op(const OpSetting& setting) : OpSetting(setting) {}
    Op(const Op&) = delete;
    Op& operator=(const Op&) = delete;
    virtual ~Op() = default;

    /// Adds the actions that write `output`, without the activation function.
    virtual void forward(TensorId input, TensorId output) = 0;
    /// Adds the actions that write the terms of the input's gradient.
    virtual void backward(const BackwardTensors& tensors) = 0;
    /// Adds the actions that store the parameters' gradients, unless backward() has. They run while
    /// the input's gradient is on its way to other ranks.
    virtual void finish_backward(const BackwardTensors& /*tensors*/) {}

    // An Op may take over any of these, to save a pass over memory.
    bool fuses_activation = false;  ///< forward() applies the layer's activation function
    bool fuses_derivative = false;  ///< backward() applies BackwardTensors::fused_derivative
    bool fuses_update = false;      ///< its kernels apply update_in_passing()

    bool sums_over_replicas = false;  ///< its gradients are already those of the whole batch

protected:
    int rank() const { return schedule.rank; }
    Index samples() const { return schedule.samples(); }
    Index sample_grain() const { return schedule.goal.sample_grain; }

    /// The update that a kernel should apply, or null if it should only store the gradient.
    const Update* update_in_passing(const Frame& frame) const {
        return schedule.updates_in_passing() ? &frame.step().update : nullptr;
    }

    /// The cost of one pass over the layer's inputs and outputs. It does the layer's multiply-adds
    /// in leaves of `leaf`, and reads or writes the parameters `parameter_passes` times.
    Work cost(Index leaf = 1, Index parameter_passes = 1) const;
};

using Op = LayerType::Op;

/// The base of the types that are alternatives of LayerSpec, and so keep their settings in a
/// `Spec`.
template <class Spec>
class SpecLayer : public LayerType {
public:
    std::optional<LayerSpec> to_spec() const final {
        Spec whole = spec_;
        whole.name = name;
        whole.activation = activation;
        return whole;
    }

    void from_spec(const LayerSpec& spec) final {
        spec_ = std::get<Spec>(spec);
        name = spec_.name;
        activation = spec_.activation;
    }

protected:
    Spec spec_;
};

/// First values that are all equal.
ParameterSpec::Initialiser constant_values(float value);

/// First values that are uniform between -bound and bound. They depend only on the seed, the
/// layer's position, the purpose, and each value's place in the parameter.
ParameterSpec::Initialiser uniform_values(const GraphNode& layer, Purpose purpose, float bound);

/// PyTorch's bound for the first values of a neuron with this many inputs: 1 / sqrt(inputs).
float default_bound(Index inputs);

/// The `settings` of a sliding window, checked against the layer's input. Sets the layer's output.
SlidingWindow resolve_window(const SlidingWindow& settings, GraphNode& layer);

}  // namespace ganglion
