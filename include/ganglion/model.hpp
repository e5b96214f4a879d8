#pragma once

#include <any>
#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include <ganglion/layers.hpp>

namespace ganglion {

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

    /// The tokens that end a sequence. generate() stops when it draws one of them.
    std::vector<Index> end_tokens;

    Model() = default;
    /// Makes a model with no layers, for samples of this shape.
    explicit Model(Shape input_shape) : input(input_shape) {}

    /// Appends a layer of one of the seven oldest types.
    Model& add(LayerSpec layer) {
        layers.push_back(std::move(layer));
        return *this;
    }

    /// Appends a layer of any other built-in type.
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

    /// Adds a layer of any registered type, to `layers` or to `other_layers`.
    Model& add_layer(std::shared_ptr<const LayerType> layer);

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
