#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include <ganglion/shape.hpp>

namespace ganglion {

/// The function that a layer applies to its output last.
enum class Activation { identity, relu, leaky_relu, sigmoid, tanh, gelu_tanh };

/// `broadcast`: a neuron sees every input. `ghost`: it sees its block of them and a halo.
enum class Connectivity { broadcast, ghost };

/// A value for `blocks` that means one block for each rank of the first launch.
constexpr Index blocks_from_ranks = -1;

/// A layer of `size` neurons, each with a bias and a weight for every input that it sees.
struct Dense {
    std::string name{};
    Index size = 0;
    Activation activation = Activation::identity;
    std::optional<Index> grain{};
    std::optional<Connectivity> connectivity{};
    std::optional<Index> blocks{};
    std::optional<Index> halo{};
    std::optional<Index> input_grain{};
};

/// Zeroes each value with probability `rate` in training, and scales up the rest to compensate.
struct Dropout {
    std::string name{};
    double rate = 0.5;
    Activation activation = Activation::identity;
};

/// Normalises all of a sample's values together, then applies a weight and a bias to each.
struct LayerNorm {
    std::string name{};
    Activation activation = Activation::identity;
    float eps = 1e-5F;
    std::optional<Index> grain{};
};

/// A two-dimensional convolution with `filters` output channels.
struct Conv {
    std::string name{};
    Index filters = 0;
    Extent kernel{};
    Extent stride = 1;
    Extent padding = 0;
    Activation activation = Activation::identity;
    std::optional<Index> grain{};
};

/// Takes the maximum of each window if `Largest` is true, and otherwise the average.
template <bool Largest>
struct Pool {
    std::string name{};
    Extent kernel{};
    std::optional<Extent> stride{};  ///< defaults to the kernel size
    Extent padding = 0;
    Activation activation = Activation::identity;
};

using MaxPool = Pool<true>;
using AvgPool = Pool<false>;

/// Normalises each channel of an image, or each neuron, over the whole batch.
struct BatchNorm {
    std::string name{};
    Activation activation = Activation::identity;
    float eps = 1e-5F;
    float momentum = 0.1F;
};

/// The seven oldest types of layer. This list never grows, so that a program may visit all of its
/// alternatives. Layers of any other type are kept in Model::other_layers.
using LayerSpec = std::variant<Dense, Dropout, LayerNorm, Conv, MaxPool, AvgPool, BatchNorm>;

class LayerType;

/// A layer whose type is not an alternative of LayerSpec.
struct OtherLayer {
    std::size_t specs_before;  ///< how many of Model::layers come before it
    std::shared_ptr<const LayerType> layer;
};

/// A description of a network. It holds no weights and does not depend on the ranks.
struct Model {
    Shape input;
    std::vector<LayerSpec> layers;

    /// Defaults for the dense layers that do not set their own, except the first and the last.
    Connectivity connectivity = Connectivity::broadcast;
    Index blocks = 8;
    Index halo = 1;

    std::vector<OtherLayer> other_layers;

    Model() = default;
    /// Makes a model with no layers, for samples of this shape.
    explicit Model(Shape input_shape) : input(input_shape) {}

    /// Appends a built-in layer.
    Model& add(LayerSpec layer) {
        layers.push_back(std::move(layer));
        return *this;
    }

    /// Adds a layer of a type that the program has registered.
    template <class Type>
    Model& add(const std::string& name, Type layer) {
        layer.name = name;
        return add_layer(std::make_shared<Type>(std::move(layer)));
    }

    /// Adds a layer of any registered type, to `layers` or to `other_layers`.
    Model& add_layer(std::shared_ptr<const LayerType> layer);

    /// Gives ghost connectivity to the dense layers between the first and the last.
    Model& ghost(Index block_count = 8, Index halo_width = 1) {
        connectivity = Connectivity::ghost;
        blocks = block_count;
        halo = halo_width;
        return *this;
    }
};

}  // namespace ganglion
