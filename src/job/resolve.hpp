#pragma once

#include <numeric>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <ganglion/model.hpp>

#include "partition/sliding.hpp"

namespace ganglion {

/// Raised whenever the order of a sum, a random stream or an elementary function changes.
constexpr Index arithmetic_version = 1;

/// The most neurons in a layer, samples in a batch, and so on. Products of two fit an Index.
constexpr Index size_limit = (Index{1} << 31) - 1;

inline Index product(std::span<const Index> extents) {
    return std::accumulate(extents.begin(), extents.end(), Index{1}, std::multiplies<>());
}

/// A layer with every default filled in and its shapes known.
struct GraphNode {
    LayerSpec spec;
    std::string name;
    Activation activation = Activation::identity;
    Shape input;
    Shape output;
    Index grain = 1;   ///< the leaf length of a sum over this layer's outputs
    Index blocks = 0;  ///< 0 unless it is a ghost layer
    Index halo = 0;
    SlidingWindow window{};

    bool ghost() const { return blocks > 0; }
    std::string_view type() const;

    template <class Spec>
    bool is() const {
        return std::holds_alternative<Spec>(spec);
    }
};

struct Graph {
    Model model;  ///< with names, grains and blocks written out; it resolves to itself
    std::vector<GraphNode> layers;

    Shape output() const { return layers.back().output; }
    std::vector<std::string> layer_names() const;

    /// Throws an InputError that lists the layers when there is none of this name.
    std::size_t find(std::string_view name) const;
};

/// Checks a model and fills in its defaults. `ranks` matters only to `blocks_from_ranks`.
Graph resolve(const Model& model, int ranks);

Index default_grain(Index size);
std::string default_layer_name(std::size_t position);

}  // namespace ganglion
