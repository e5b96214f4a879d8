#include "job/graph.hpp"

#include <bit>
#include <cctype>
#include <set>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"
#include "job/layer_registry.hpp"
#include "job/validate.hpp"

namespace ganglion {
namespace {

void check_name(const GraphNode& layer, std::set<std::string>& taken) {
    if (!is_plain_name(layer.name))
        throw SettingError(layer.key("name"), "may hold only letters, digits, _ and -");
    if (!taken.insert(layer.name).second)
        throw SettingError(layer.key("name"), "is used by two layers");
}

/// The graph's next layer, as far as its place decides it.
GraphNode next_node(const Graph& graph, const std::shared_ptr<LayerType>& type) {
    GraphNode layer;
    layer.position = graph.layers.size();
    if (type->name.empty()) type->name = default_layer_name(layer.position);
    layer.type = type;
    layer.name = type->name;
    layer.activation = type->activation;
    if (layer.position > 0) layer.source = layer.position - 1;
    const GraphNode* source = layer.source ? &graph.layers[*layer.source] : nullptr;
    layer.input = layer.output = source != nullptr ? source->output : graph.model.input;
    layer.grain = source != nullptr ? source->grain : default_grain(layer.input.size());
    return layer;
}

}  // namespace

std::string_view GraphNode::type_name() const { return type_name_of(*type); }

std::string GraphNode::key(std::string_view setting) const {
    return fmt::format("layer.{}.{}", name, setting);
}

void GraphNode::resolve_grain(std::optional<Index>& setting) {
    grain = setting.value_or(default_grain(output.channels));
    check_between(key("grain"), grain, 1, size_limit);
    setting = grain;
    has_grain_key = true;
}

std::vector<std::string> Graph::layer_names() const {
    std::vector<std::string> list;
    for (const GraphNode& layer : layers) list.push_back(layer.name);
    return list;
}

std::size_t Graph::find(std::string_view name) const {
    for (const GraphNode& layer : layers) {
        if (layer.name == name) return layer.position;
    }
    throw on_all_ranks(InputError(
        fmt::format("there is no layer '{}'; the layers are {}", name, join(layer_names()))));
}

void check_size(const std::string& key, Shape shape) {
    for (const Index extent : {shape.channels, shape.rows, shape.columns})
        check_between(key, extent, 1, size_limit);
    if (shape.channels * shape.rows > size_limit / shape.columns) {
        throw SettingError(key, fmt::format("gives {} values, past the limit of {}",
                                            format_shape(shape), format_count(size_limit)));
    }
}

bool is_plain_name(std::string_view name) {
    const auto plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '-'; };
    return !name.empty() && std::all_of(name.begin(), name.end(), plain);
}

Index default_grain(Index size) {
    return static_cast<Index>(std::bit_floor<std::uint64_t>(std::clamp<Index>(size / 8, 1, 32)));
}

std::string default_layer_name(std::size_t position) {
    return fmt::format("layer{}", position + 1);
}

Graph resolve(const Model& model, int ranks) {
    check_size("model.input", model.input);
    const Layers types = layers_of(model);
    if (types.empty()) throw SettingError("layer", "is missing: add a [[layer]]");

    Graph graph{model, {}};
    graph.model.layers.clear();
    graph.model.other_layers.clear();
    if (model.blocks == blocks_from_ranks) graph.model.blocks = ranks;
    std::set<std::string> names;
    for (const std::shared_ptr<LayerType>& type : types) {
        GraphNode layer = next_node(graph, type);
        check_name(layer, names);
        type->resolve(layer, {graph.model, types, ranks});
        graph.model.add_layer(type);
        graph.layers.push_back(std::move(layer));
    }

    if (model.connectivity == Connectivity::ghost &&
        std::none_of(graph.layers.begin(), graph.layers.end(), std::mem_fn(&GraphNode::ghost))) {
        throw SettingError("model.connectivity",
                           "= \"ghost\" reaches no layer: it covers the dense layers except the "
                           "first and the last. Add a hidden layer, or set it on a layer");
    }
    return graph;
}

}  // namespace ganglion
