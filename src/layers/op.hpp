#pragma once

// What the file of a built-in layer needs. docs/adding-a-layer.md shows how to write one.

#include <ganglion/layer_type.hpp>

#include "backend/random.hpp"
#include "program/builder.hpp"

namespace ganglion {

/// What an Op is made from. All of it outlives the Op.
struct OpSetting {
    ProgramBuilder& program;
    const GraphNode& layer;
    const LayerPlacement& placed;
    Views inputs;
};

/// The tensors of a layer's backward pass. They have the layouts of its placement.
struct BackwardViews {
    std::size_t which;  ///< of the layer's inputs
    View input;
    View delta;   ///< the gradient of the output, from before the activation function
    Views terms;  ///< this rank's terms of the input's gradient; none if it is not wanted
};

/// Adds the plain instructions of one rank's share of a layer to a program, for one microbatch. The
/// passes remove those that are not needed, and fuse and reorder the others.
class LayerType::Op : protected OpSetting {
public:
    explicit Op(const OpSetting& setting) : OpSetting(setting) {}
    Op(const Op&) = delete;
    Op& operator=(const Op&) = delete;
    virtual ~Op() = default;

    /// Writes `output`, without the activation function. `input` is the first of `inputs`.
    virtual void forward(const View& input, const View& output) = 0;
    /// Writes the terms of an input's gradient. It is called for each input whose gradient is
    /// wanted. By default the gradient is the delta, as for a layer that adds or copies.
    virtual void backward(const BackwardViews& views);
    /// Writes ProgramBuilder::gradient() of each parameter. It is called last, for the first input,
    /// if the layer learns.
    virtual void parameter_gradients(const BackwardViews& /*views*/) {}
    /// Whether those gradients are already sums over the whole batch, and not over this replica.
    virtual bool sums_over_replicas() const { return false; }

protected:
    const StepSetting& step = program.step;
    const int rank = step.rank;
    /// In the order of GraphNode::parameters.
    const std::span<const ParameterLayout> parameters = step.parameters_of(layer.position);
    /// The samples of the microbatch, numbered among those of the replica.
    const Range slots = program.slots();
    const Index positions =
        program.positions;  ///< of a sample of the output; 1 unless that is a sequence
    /// On a sequence, these two count tokens. The second is numbered within the whole batch.
    const Index samples = program.samples();
    const Index first_sample = (step.goal.share.own.begin + slots.begin) * positions;

    /// Null if the layer has none of that name.
    const ParameterLayout* parameter(std::string_view name) const;
    bool has_bias() const { return parameter("bias") != nullptr; }
    /// The bias, or this many zeros if the layer has none.
    View bias(Index floats) const;
    /// It is left out if the layer has no bias.
    View bias_gradient() const;
    /// Sums each row of [rows][samples] into a gradient with one value for each row.
    void sum_over_samples(const View& rows, const View& gradient) const;
};

using Op = LayerType::Op;

/// For a layer whose output lies in memory as its input does, and has the same values.
class CopyOp final : public Op {
public:
    using Op::Op;

    void forward(const View& input, const View& output) override { program.copy(input, output); }
};

/// The base of a type that keeps its settings in one of the structs of ganglion/layers.hpp.
template <class Spec>
class SpecLayer : public LayerType {
public:
    void from_spec(const std::any& spec) final {
        spec_ = std::any_cast<const Spec&>(spec);
        name = spec_.name;
        activation = spec_.activation;
        options = spec_.options;
    }

protected:
    Spec spec_;
};

/// First values that are all equal.
ParameterSpec::Initialiser constant_values(float value);

/// The first values of a weight or a bias: uniform between -bound and bound, unless the layer has
/// `init_std`. They depend only on the seed, the layer's position, the purpose, and each value's
/// place in the parameter.
ParameterSpec::Initialiser random_values(GraphNode& layer, Purpose purpose, float bound);

/// The first values of an embedding: normal, with a deviation of 1 unless the layer has `init_std`.
ParameterSpec::Initialiser normal_values(GraphNode& layer);

/// Gives a layer its bias, unless its options say that it has none.
void add_bias(GraphNode& layer, std::vector<Index> shape, ParameterSpec::Initialiser first_values);

/// PyTorch's bound for the first values of a neuron with this many inputs: 1 / sqrt(inputs).
float default_bound(Index inputs);

/// The shape that a key's one to four extents give. Throws a SettingError if it cannot.
Shape checked_shape(const std::string& key, const std::vector<Index>& extents);

/// Throws a SettingError unless a layer's input is a sequence.
void require_sequence(const GraphNode& layer);

/// Throws a SettingError unless a layer's input is a signal, an image or a volume.
void require_image(const GraphNode& layer);

}  // namespace ganglion
