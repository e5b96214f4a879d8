#pragma once

// Types of layer, and how a program adds one of its own. docs/adding-a-layer.md is the guide.

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <typeindex>
#include <variant>
#include <vector>

#include <ganglion/model.hpp>

namespace ganglion {

struct GraphNode;
struct LayerPlacement;
struct MatrixBlock;
struct ModelOutline;
struct OpSetting;
struct PlacementRequest;

/// A key of a layer's table in a job file, and the field that holds its value.
struct LayerKey {
    /// A count of ghost blocks, for which a job file may also say "ranks".
    struct Blocks {
        std::optional<Index>* count;
    };

    std::string name;
    std::variant<bool*, Index*, float*, double*, std::string*, Extent*, std::optional<Index>*,
                 std::optional<Extent>*, std::optional<Connectivity>*, std::vector<Index>*,
                 PaddingMode*, Interpolation*, std::optional<Statistics>*, Blocks,
                 std::optional<bool>*, std::optional<float>*, std::optional<RotaryScaling>*,
                 std::optional<DropoutUnit>*, Pooling*>
        field;
    bool required = false;  ///< if not, the field's initial value is the default
};

/// All that Ganglion knows about one type of layer. Each type is a class derived from this one, and
/// each layer of a model is an object of that class, which holds the layer's settings.
///
/// A program derives its own types from NeuronLayer. The functions from resolve() on take the
/// library's private types, and may change between releases.
class LayerType {
public:
    /// Adds one rank's share of a layer's work to the program of a step.
    class Op;

    virtual ~LayerType() = default;

    std::string name;  ///< of the layer; if empty, "layer" and its position
    Activation activation = Activation::identity;
    LayerOptions options;

    /// The layer's keys, besides `type`, `name`, `activation` and those of LayerOptions. One that
    /// has the name of an option takes that option's place.
    virtual std::vector<LayerKey> keys() { return {}; }

    /// Whether the layer reads two or more inputs, and not one.
    virtual bool joins_inputs() const { return false; }
    /// Whether it may have a second input, which is a sequence of any length.
    virtual bool takes_memory() const { return false; }
    /// Whether its output depends on no input.
    virtual bool reads_nothing() const { return false; }
    /// Whether the layer takes the model's input as a sequence of tokens.
    virtual bool reads_tokens() const { return false; }
    /// If the layer stands for some simpler ones, returns those. The last takes its name. The first
    /// reads the layer's first input, and each other the part before it, unless it names its
    /// `inputs`.
    virtual std::vector<std::shared_ptr<LayerType>> parts(const GraphNode& /*layer*/) { return {}; }
    /// Checks the settings, fills in their defaults, and sets the layer's output and parameters.
    virtual void resolve(GraphNode& layer, const ModelOutline& model) = 0;
    /// Decides which rank reads, computes and holds what.
    virtual LayerPlacement place(const GraphNode& layer, const PlacementRequest& request) const = 0;
    virtual std::unique_ptr<Op> make_op(const OpSetting& setting) const = 0;

    /// The input neurons that a neuron sees. By default it sees the one of its own index.
    virtual std::vector<Index> inputs_of(const GraphNode& layer, Index neuron) const;
    /// How a rank cuts its rows of the first parameter into matrices for the back end's dense
    /// kernels. By default there are none, and the rows lie one after another.
    virtual std::vector<MatrixBlock> matrices(const GraphNode& layer, const LayerPlacement& placed,
                                              int rank) const;

    /// A built-in type takes its settings from its struct in layers.hpp.
    virtual void from_spec(const std::any& /*spec*/) {}

protected:
    LayerType() = default;
    LayerType(const LayerType&) = default;
    LayerType& operator=(const LayerType&) = default;
};

/// A parameter of a NeuronLayer. Its first values are uniform between `mean - spread` and
/// `mean + spread`, and are drawn from the network's seed.
struct NeuronParameter {
    std::string name{};    ///< in checkpoints; in traces, its gradient is NAME_grad
    Index per_neuron = 1;  ///< how many values each neuron has
    float mean = 0;
    float spread = 0;
};

/// What a NeuronLayer makes of an input of a given shape.
struct NeuronLayout {
    Shape output{};
    std::vector<NeuronParameter> parameters{};
    /// If false, each neuron sees only the input neuron of its own index, and so the output must
    /// have as many neurons as the input.
    bool sees_all_inputs = false;
};

/// One neuron's values for one sample, or their gradients. In an image, a neuron is a channel, and
/// has a value for each pixel.
template <class Value>
struct NeuronArrays {
    Index neuron = 0;                            ///< its index in the whole layer
    std::span<Value> inputs{};                   ///< by channel, row and column
    std::vector<std::span<Value>> parameters{};  ///< in the order of NeuronLayout::parameters
};

using NeuronValues = NeuronArrays<const float>;
using NeuronGradients = NeuronArrays<float>;

/// A type of layer that is written as the work of one neuron on one sample. Ganglion spreads the
/// neurons over the ranks, and adds their gradients in a fixed order, so the layer has the same
/// bits on any number of ranks. It runs on one thread of the host, whatever the back end.
class NeuronLayer : public LayerType {
public:
    /// Throw an InputError here for a setting or an input that the layer cannot take.
    virtual NeuronLayout layout(Shape input) const = 0;

    /// Writes all of the neuron's outputs. The layer's activation function is applied afterwards.
    virtual void forward(const NeuronValues& values, std::span<float> outputs) const = 0;

    /// Adds to the gradients of the neuron's inputs and parameters, with `+=`: they hold the sums
    /// so far over other neurons and samples.
    virtual void backward(const NeuronValues& values, std::span<const float> output_gradient,
                          const NeuronGradients& gradients) const = 0;

private:
    void resolve(GraphNode& layer, const ModelOutline& model) final;
    LayerPlacement place(const GraphNode& layer, const PlacementRequest& request) const final;
    std::unique_ptr<Op> make_op(const OpSetting& setting) const final;
    std::vector<Index> inputs_of(const GraphNode& layer, Index neuron) const final;
};

/// An entry of the registry of layer types.
struct LayerRegistration {
    std::string name;  ///< the value of `type` in a job file
    std::type_index type;
    /// Returns a copy of a layer of this type, or one with the default settings for a null pointer.
    std::unique_ptr<LayerType> (*make)(const LayerType* original);

    template <class Type>
    static LayerRegistration of(std::string type_name) {
        return {std::move(type_name), typeid(Type),
                [](const LayerType* original) -> std::unique_ptr<LayerType> {
                    if (original == nullptr) return std::make_unique<Type>();
                    return std::make_unique<Type>(static_cast<const Type&>(*original));
                }};
    }
};

void register_layer(LayerRegistration entry);

/// Makes a type of layer known to models, job files and checkpoints. Call it on every rank, before
/// any of those is used. It throws an InputError if the name or the type is already registered
/// with another.
template <class Type>
void register_layer(std::string type_name) {
    register_layer(LayerRegistration::of<Type>(std::move(type_name)));
}

}  // namespace ganglion
