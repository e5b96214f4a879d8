#include "job/layer_registry.hpp"

#include <list>

#include <fmt/format.h>
#include <ganglion/error.hpp>

namespace ganglion {
namespace {

/// A list, so that the names stay where they are as it grows.
std::list<LayerRegistration>& registry() {
    static std::list<LayerRegistration> entries = [] {
        const std::vector<LayerRegistration> built_in = built_in_layers();
        return std::list(built_in.begin(), built_in.end());
    }();
    return entries;
}

const LayerRegistration& entry_of(const LayerType& layer) {
    for (const LayerRegistration& entry : registry()) {
        if (entry.type == typeid(layer)) return entry;
    }
    throw InputError(fmt::format(
        "layer '{}' is of a type that is not registered: call register_layer first", layer.name));
}

}  // namespace

void register_layer(LayerRegistration entry) {
    if (entry.name.empty()) throw InputError("register_layer: a type of layer needs a name");
    if (entry.name == repeat_type)
        throw InputError(fmt::format("register_layer: the name '{}' is taken", entry.name));
    for (const LayerRegistration& known : registry()) {
        if (known.name == entry.name && known.type == entry.type) return;
        if (known.name == entry.name)
            throw InputError(fmt::format("register_layer: the name '{}' is taken", entry.name));
        if (known.type == entry.type) {
            throw InputError(fmt::format("register_layer: the class of '{}' is registered as '{}'",
                                         entry.name, known.name));
        }
    }
    registry().push_back(std::move(entry));
}

std::vector<std::string_view> layer_type_names() {
    std::vector<std::string_view> list;
    for (const LayerRegistration& entry : registry()) list.emplace_back(entry.name);
    return list;
}

std::unique_ptr<LayerType> make_layer(std::size_t type) {
    return std::next(registry().begin(), static_cast<Index>(type))->make(nullptr);
}

std::string_view type_name_of(const LayerType& layer) { return entry_of(layer).name; }

Layers layers_of(const Model& model) {
    Layers layers;
    for (const auto& layer : model.layers) layers.push_back(entry_of(*layer).make(layer.get()));
    return layers;
}

Model& Model::add_built_in(std::string_view type, const std::any& spec) {
    const std::vector<std::string_view> types = layer_type_names();
    std::shared_ptr layer = make_layer(std::find(types.begin(), types.end(), type) - types.begin());
    layer->from_spec(spec);
    return add_layer(std::move(layer));
}

}  // namespace ganglion
