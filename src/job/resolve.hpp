#pragma once

#include <numeric>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <ganglion/model.hpp>

namespace ganglion {

/// Raised whenever the order of a sum, a random stream or an elementary function changes.
constexpr Index arithmetic_version = 1;

/// The leaf length of a sum over a neuron's inputs.
constexpr Index input_leaf = 256;

/// The most neurons in a layer, samples in a batch, and so on. Products of two fit an Index.
constexpr Index size_limit = (Index{1} << 31) - 1;

inline Index product(std::span<const Index> extents) {
    return std::accumulate(extents.begin(), extents.end(), Index{1}, std::multiplies<>());
}

/// How a convolution or a pooling slides over its input.
struct Window {
    Extent kernel = 1;
    Extent stride = 1;
    Extent padding = 0;

    /// For an input that has room for one window.
    Shape output_of(Shape input) const {
        return {input.channels, (input.rows + 2 * padding.rows - kernel.rows) / stride.rows + 1,
                (input.columns + 2 * padding.columns - kernel.columns) / stride.columns + 1};
    }
};

/// A layer with every default filled in and its shapes known.
struct ResolvedLayer {
    LayerSpec spec;
    std::string name;
    Activation activation = Activation::identity;
    Shape input;
    Shape output;
    Index grain = 1;   ///< the leaf length of a sum over this layer's outputs
    Index blocks = 0;  ///< 0 unless it is a ghost layer
    Index halo = 0;
    Window window{};

    bool ghost() const { return blocks > 0; }
    std::string_view type() const;

    template <class Spec>
    bool is() const {
        return std::holds_alternative<Spec>(spec);
    }
};

struct ResolvedModel {
    Model model;  ///< with names, grains and blocks written out; it resolves to itself
    std::vector<ResolvedLayer> layers;

    Shape output() const { return layers.back().output; }
    std::vector<std::string> layer_names() const;

    /// Throws an InputError that lists the layers when there is none of this name.
    std::size_t find(std::string_view name) const;
};

/// Checks a model and fills in its defaults. `ranks` matters only to `blocks_from_ranks`.
ResolvedModel resolve(const Model& model, int ranks);

Index default_grain(Index size);
std::string default_layer_name(std::size_t position);

}  // namespace ganglion
