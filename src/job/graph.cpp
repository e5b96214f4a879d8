#include "job/graph.hpp"

#include <bit>
#include <cctype>
#include <cmath>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"
#include "job/layer_registry.hpp"
#include "job/validate.hpp"
#include "job/wiring.hpp"

namespace ganglion {
namespace {

/// The graph's next layer, as far as its place decides it.
GraphNode next_node(Graph& graph, const std::shared_ptr<LayerType>& type, const Wiring& wiring) {
    GraphNode layer;
    layer.position = graph.layers.size();
    layer.type = type;
    layer.name = type->name;
    layer.activation = type->activation;
    layer.inputs = wiring.inputs_of(layer, graph);
    for (const LayerInput& input : layer.inputs) {
        if (input.source) ++graph.layers[*input.source].readers;
    }
    layer.input = layer.output = layer.inputs[0].shape;
    const auto source = layer.source();
    layer.grain = source ? graph.layers[*source].grain : default_grain(layer.input.size());
    return layer;
}

/// Refuses the options that the layer's type has had no use for.
void check_options(const GraphNode& layer) {
    const LayerOptions& options = layer.options();
    if (!std::isfinite(options.slope)) throw SettingError(layer.key("slope"), "must be finite");
    if (options.slope != default_slope && layer.activation != Activation::leaky_relu)
        throw SettingError(layer.key("slope"), "has no effect without activation = \"leaky_relu\"");
    if (options.init_std) {
        check_not_negative(layer.key("init_std"), *options.init_std);
        if (!layer.has_random_weights)
            throw SettingError(
                layer.key("init_std"),
                fmt::format("has no effect on {}, which draws no weights", layer.type_name()));
    }
    const auto is_bias = [](const ParameterSpec& parameter) { return parameter.name == "bias"; };
    if (!options.bias && std::any_of(layer.parameters.begin(), layer.parameters.end(), is_bias))
        throw SettingError(layer.key("bias"),
                           fmt::format("cannot be left out of {}", layer.type_name()));
}

void check_all_are_read(const Graph& graph) {
    for (const GraphNode& layer : std::span(graph.layers).first(graph.layers.size() - 1)) {
        if (layer.readers > 0) continue;
        throw SettingError(layer.key("name"),
                           fmt::format("is in no later layer's inputs, so nothing reads this "
                                       "layer. Only the last layer, {}, is the model's output",
                                       graph.layers.back().name));
    }
}

}  // namespace

std::string_view GraphNode::type_name() const { return type_name_of(*type); }

NeuronWeights GraphNode::weights_of(Index neuron) const {
    const Index width = product(std::span(parameters[0].shape).subspan(1));
    if (!transposed_groups) return {{neuron, neuron + 1}, {0, width}};
    const Index neurons = output.channels / *transposed_groups;
    return {even_part(input.channels, *transposed_groups, neuron / neurons),
            even_part(width, neurons, neuron % neurons)};
}

std::string GraphNode::key(std::string_view setting) const {
    return fmt::format("layer.{}.{}", name, setting);
}

void GraphNode::resolve_grain(std::optional<Index>& setting, std::optional<Index> count) {
    grain = setting.value_or(default_grain(count.value_or(output.channels)));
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
    for (const Index extent : shape.extents()) check_between(key, extent, 1, size_limit);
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
    const Wiring wiring(types);
    for (const std::shared_ptr<LayerType>& type : types) {
        GraphNode layer = next_node(graph, type, wiring);
        type->resolve(layer, {graph.model, types, ranks});
        check_options(layer);
        graph.model.add_layer(type);
        graph.layers.push_back(std::move(layer));
    }
    check_all_are_read(graph);

    if (model.connectivity == Connectivity::ghost &&
        std::none_of(graph.layers.begin(), graph.layers.end(), std::mem_fn(&GraphNode::ghost))) {
        throw SettingError("model.connectivity",
                           "= \"ghost\" reaches no layer: it covers the dense layers except the "
                           "first and the last. Add a hidden layer, or set it on a layer");
    }
    return graph;
}

}  // namespace ganglion
