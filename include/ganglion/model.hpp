#pragma once

#include <any>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <ganglion/layers.hpp>
#include <optional>

namespace ganglion {

class LayerType;

/// The arithmetic of a model. With `bfloat16`, products round their factors to that type and most
/// activations are stored in it, while trained weights and the optimiser stay in float32.
enum class Precision { float32, bfloat16 };

/// Low-rank adapters, which are trained while all the model's own layers are frozen. An adapter
/// adds `alpha` / `rank` * B * A * x to a dense layer's output, and B starts at zero.
struct Lora {
    Index rank = 8;
    double alpha = 8;
    /// Names, or patterns with `*`. By default, all dense and attention layers but the last.
    std::vector<std::string> layers{};
    double dropout = 0;  ///< of an adapter's input
};

/// `custom` marks a run that a program trained with a Loss of its own.
enum class LossKind { cross_entropy, mse, l1_lmax, custom, bce, l1, huber };

/// One of several inputs, which layers read by its name.
struct NamedInput {
    std::string name{};
    Shape shape{};  ///< for an embedding, the number of positions
};

/// One of several outputs. A step's loss is the sum of theirs, each times its weight.
struct NamedOutput {
    std::string name{};
    std::string layer{};             ///< by default, the layer of that name
    std::optional<LossKind> loss{};  ///< by default TrainOptions::loss
    double weight = 1;
};

/// A description of a network. It holds no weights and does not depend on the ranks.
struct Model {
    Shape input;  ///< with `inputs`, a vector of all their values in turn
    std::vector<std::shared_ptr<const LayerType>> layers;

    /// Defaults for the dense layers that do not set their own, except the first and the last.
    Connectivity connectivity = Connectivity::broadcast;
    Index blocks = 8;
    Index halo = 1;

    /// The tokens that end a sequence. generate() stops when it draws one of them.
    std::vector<Index> end_tokens;

    Precision precision = Precision::float32;
    std::optional<Lora> lora;
    /// The names of layers to freeze, or patterns with `*`. In a job file, it is a key of [train].
    std::vector<std::string> freeze;
    /// These two are in the order of their names, and are empty if the model has one of no name.
    std::vector<NamedInput> inputs;
    std::vector<NamedOutput> outputs;

    Model() = default;
    /// Makes a model with no layers, for samples of this shape.
    explicit Model(Shape input_shape) : input(input_shape) {}

    /// Appends a layer of a built-in type, which is a struct of layers.hpp.
    template <class Spec, class = decltype(Spec::type)>
    Model& add(Spec layer) {
        return add_built_in(Spec::type, std::move(layer));
    }

    /// Adds a layer of a type that the program has registered.
    template <class Type>
    Model& add(const std::string& name, Type layer) {
        layer.name = name;
        return add_layer(std::make_shared<Type>(std::move(layer)));
    }

    /// Appends a layer of any registered type.
    Model& add_layer(std::shared_ptr<const LayerType> layer) {
        layers.push_back(std::move(layer));
        return *this;
    }

    Model& add_input(const std::string& name, Shape shape);
    /// The last layer must be one of the outputs.
    Model& add_output(const NamedOutput& output);

    /// Whether it has `lora` or `freeze`.
    bool is_partly_frozen() const { return lora || !freeze.empty(); }

    /// Gives ghost connectivity to the dense layers between the first and the last.
    Model& ghost(Index block_count = 8, Index halo_width = 1) {
        connectivity = Connectivity::ghost;
        blocks = block_count;
        halo = halo_width;
        return *this;
    }

private:
    Model& add_built_in(std::string_view type, const std::any& spec);
};

}  // namespace ganglion
