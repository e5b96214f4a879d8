#pragma once

// The known types of layer: the built-in ones, and those that the program has registered.

#include <string_view>

#include <ganglion/layer_type.hpp>

namespace ganglion {

using Layers = std::vector<std::shared_ptr<LayerType>>;

/// In a job file, this type stands for a block of layers. It is not in the registry.
constexpr std::string_view repeat_type = "repeat";

/// Defined in layers/built_in.cpp.
std::vector<LayerRegistration> built_in_layers();

std::vector<std::string_view> layer_type_names();

/// A layer with default settings. `type` is a position in layer_type_names().
std::unique_ptr<LayerType> make_layer(std::size_t type);

std::string_view type_name_of(const LayerType& layer);

/// Copies of all of a model's layers, in job order.
Layers layers_of(const Model& model);

}  // namespace ganglion
