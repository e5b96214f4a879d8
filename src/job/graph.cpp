#include "job/graph.hpp"

#include <bit>
#include <cctype>
#include <cmath>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"
#include "job/fine_tuning.hpp"
#include "job/layer_registry.hpp"
#include "job/named_ends.hpp"
#include "job/validate.hpp"
#include "job/wiring.hpp"

namespace ganglion {
namespace {

/// The first layer that reads one of the model's inputs decides whether that holds tokens.
void resolve_model_input(const Graph& graph, const GraphNode& layer, LayerInput& input) {
    const auto reads_it = [&](const LayerInput& other) {
        return !other.source && other.name == input.name;
    };
    const auto first =
        std::find_if(graph.layers.begin(), graph.layers.end(), [&](const GraphNode& earlier) {
            return !earlier.type->reads_nothing() &&
                   std::any_of(earlier.inputs.begin(), earlier.inputs.end(), reads_it);
        });
    if (!(first != graph.layers.end() ? *first : layer).type->reads_tokens()) return;
    if (!layer.type->reads_tokens())
        throw SettingError(layer.key("inputs"),
                           "names the model's tokens, which only an embedding can read");
    if (input.shape.image)
        throw SettingError(
            graph.model.inputs.empty() ? "model.input" : "model.inputs." + input.name,
            "must be the number of positions, for an embedding");
    input.positions = std::exchange(input.shape, 1).size();
}

/// The graph's next layer, as far as its place decides it.
GraphNode next_node(const Graph& graph, const std::shared_ptr<LayerType>& type,
                    std::vector<LayerInput> inputs) {
    GraphNode layer;
    layer.position = graph.layers.size();
    layer.type = type;
    layer.name = type->name;
    layer.activation = type->activation;
    layer.inputs = std::move(inputs);
    if (!graph.layers.empty())
        layer.own_position =
            graph.layers.back().own_position + (graph.layers.back().is_adapter ? 0 : 1);
    for (LayerInput& input : layer.inputs) {
        if (!input.source && !type->reads_nothing()) resolve_model_input(graph, layer, input);
        if (input.positions != layer.inputs[0].positions && type->joins_inputs()) {
            throw SettingError(
                layer.key("inputs"),
                fmt::format("must all have the same positions, but {} has {} and {} has {}",
                            layer.inputs[0].name, layer.inputs[0].positions, input.name,
                            input.positions));
        }
    }
    layer.positions = layer.inputs[0].positions;
    layer.input = layer.output = layer.inputs[0].shape;
    const auto source = layer.source();
    layer.grain = source ? graph.layers[*source].grain : default_grain(layer.input.size());
    layer.precision = layer.storage = graph.model.precision;
    for (const LayerInput& input : layer.inputs) {
        if (!input.source || graph.layers[*input.source].storage == Precision::float32)
            layer.storage = Precision::float32;
    }
    layer.split.column_parallel = source && graph.layers[*source].split.column_parallel;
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
        if (!layer.weights.are_random)
            throw SettingError(
                layer.key("init_std"),
                fmt::format("has no effect on {}, which draws no weights", layer.type_name()));
    }
    const auto is_bias = [](const ParameterSpec& parameter) { return parameter.name == "bias"; };
    if (!options.bias && std::any_of(layer.parameters.begin(), layer.parameters.end(), is_bias))
        throw SettingError(layer.key("bias"),
                           fmt::format("cannot be left out of {}", layer.type_name()));
}

/// Applies the options about training, and finds whether the backward pass must reach the layer.
void resolve_training(GraphNode& layer, const Graph& earlier) {
    const LayerOptions& options = layer.options();
    check_not_negative(layer.key("lr_scale"), options.lr_scale);
    check_not_negative(layer.key("weight_decay"), options.weight_decay.value_or(0));
    const auto has_trained = [](const GraphNode& node) {
        return std::any_of(node.parameters.begin(), node.parameters.end(),
                           std::mem_fn(&ParameterSpec::trained));
    };
    if (!has_trained(layer) && (options.frozen || options.lr_scale != 1 || options.weight_decay)) {
        throw SettingError(layer.key(options.frozen         ? "frozen"
                                     : options.weight_decay ? "weight_decay"
                                                            : "lr_scale"),
                           "has no effect on a layer with no parameters of its own to train");
    }
    for (ParameterSpec& parameter : layer.parameters) parameter.trained &= !options.frozen;
    layer.learns = has_trained(layer) ||
                   (layer.weights.tied_to && earlier.layers[*layer.weights.tied_to].learns);
    layer.needs_gradient = layer.learns;
    for (const LayerInput& input : layer.inputs)
        layer.needs_gradient |= input.source && earlier.layers[*input.source].needs_gradient;
}

void add_node(Graph& graph, const std::shared_ptr<LayerType>& type, GraphNode layer,
              ModelOutline outline) {
    outline.earlier = graph.layers;
    type->resolve(layer, outline);
    check_options(layer);
    resolve_training(layer, graph);
    if (layer.positions > 0) {
        if (layer.output.image)
            throw SettingError(layer.key("type"), "makes an image, which a sequence cannot hold");
        check_size("model.input", Shape(layer.output.channels, layer.positions));
    }
    for (const LayerInput& input : layer.inputs) {
        if (input.source) ++graph.layers[*input.source].readers;
    }
    if (!layer.source() && graph.model.inputs.empty() && layer.inputs[0].positions > 0)
        graph.token_positions = layer.inputs[0].positions;
    graph.has_sequences |= layer.positions > 0;
    graph.model.add_layer(type);
    graph.layers.push_back(std::move(layer));
}

/// Adds a layer of the job, or the parts that it stands for.
void add_layer(Graph& graph, const std::shared_ptr<LayerType>& type, const Wiring& wiring,
               std::vector<LayerInput> inputs, const ModelOutline& outline) {
    GraphNode whole = next_node(graph, type, inputs);
    whole.is_adapter = graph.model.lora && wiring.has(adapted_name(whole.name));
    const Layers parts = type->parts(whole);
    if (parts.empty()) return add_node(graph, type, whole, outline);
    if (parts[0]->options.inputs.empty()) parts[0]->options.inputs = type->options.inputs;
    std::vector<LayerInput> known = std::exchange(inputs, {inputs[0]});
    for (const std::shared_ptr<LayerType>& part : parts) {
        if (part != parts.back() && wiring.has(part->name))
            throw SettingError(fmt::format("layer.{}.name", part->name),
                               "is taken by a part of layer " + whole.name);
        if (!part->options.inputs.empty()) inputs.clear();
        for (const std::string& name : part->options.inputs)
            inputs.push_back(*std::find_if(known.begin(), known.end(), [&](const LayerInput& each) {
                return each.name == name;
            }));
        add_node(graph, part, next_node(graph, part, inputs), outline);
        GraphNode& added = graph.layers.back();
        added.split.has_grain_key = false;
        inputs = {known.emplace_back(
            LayerInput{added.position, added.output, added.name, 0, added.positions})};
    }
}

void check_all_are_read(const Graph& graph) {
    for (const GraphNode& layer : std::span(graph.layers).first(graph.layers.size() - 1)) {
        const auto is_it = [&](const GraphOutput& output) {
            return output.position == layer.position;
        };
        if (layer.readers > 0 || std::any_of(graph.outputs.begin(), graph.outputs.end(), is_it))
            continue;
        throw SettingError(layer.key("name"),
                           fmt::format("names a layer that nothing reads. Only the last layer, {}, "
                                       "is the model's output, unless model.outputs lists more",
                                       graph.layers.back().name));
    }
}

Graph resolve_layers(const Model& model, int ranks) {
    check_named_inputs(model);
    check_size("model.input", model.input);
    const Layers types = layers_of(model);
    if (types.empty()) throw SettingError("layer", "is missing: add a [[layer]]");

    Graph graph{model, {}};
    graph.model.layers.clear();
    if (model.blocks == blocks_from_ranks) graph.model.blocks = ranks;
    Wiring wiring(types, model);
    const std::span all(types);
    for (std::size_t i = 0; i < types.size(); ++i) {
        add_layer(graph, types[i], wiring, wiring.next_inputs(graph),
                  {graph.model, all.first(i), all.subspan(i + 1), {}, ranks});
    }
    graph.outputs = find_outputs(graph);
    check_all_are_read(graph);
    graph.takes_any_length =
        graph.positions() > 0 &&
        std::none_of(graph.layers.begin(), graph.layers.end(),
                     [](const GraphNode& layer) { return layer.sequence.fixes_length; });

    if (model.connectivity == Connectivity::ghost &&
        std::none_of(graph.layers.begin(), graph.layers.end(), std::mem_fn(&GraphNode::ghost))) {
        throw SettingError("model.connectivity",
                           "= \"ghost\" reaches no layer: it covers the dense layers except the "
                           "first and the last. Add a hidden layer, or set it on a layer");
    }
    return graph;
}

}  // namespace

std::string_view GraphNode::type_name() const { return type_name_of(*type); }

NeuronWeights GraphNode::weights_of(Index neuron) const {
    const Index width =
        weights.tied_to ? fan_in : product(std::span(parameters[0].shape).subspan(1));
    if (!weights.transposed_groups)
        return {{neuron * weights.rows_per_neuron, (neuron + 1) * weights.rows_per_neuron},
                {0, width}};
    const Index neurons = output.channels / *weights.transposed_groups;
    const Index runs = std::min(neurons, width);  // fewer if neurons share their weights
    return {even_part(parameters[0].shape[0], *weights.transposed_groups, neuron / neurons),
            even_part(width, runs, neuron % runs)};
}

std::string GraphNode::key(std::string_view setting) const {
    return fmt::format("layer.{}.{}", name, setting);
}

void GraphNode::resolve_grain(std::optional<Index>& setting, std::optional<Index> count) {
    grain = setting.value_or(default_grain(count.value_or(output.channels)));
    check_between(key("grain"), grain, 1, size_limit);
    setting = grain;
    split.has_grain_key = true;
}

std::vector<std::string> Graph::layer_names() const {
    std::vector<std::string> list;
    for (const GraphNode& layer : layers) list.push_back(layer.name);
    return list;
}

std::optional<Index> Graph::position_limit() const {
    std::optional<Index> least;
    for (const GraphNode& layer : layers) {
        if (layer.sequence.position_limit)
            least = std::min(*layer.sequence.position_limit, least.value_or(size_limit));
    }
    return least;
}

std::size_t Graph::last_output() const {
    return std::find_if(
               outputs.begin(), outputs.end(),
               [&](const GraphOutput& each) { return each.position + 1 == layers.size(); }) -
           outputs.begin();
}

std::size_t Graph::find_output(std::string_view name) const {
    std::vector<std::string> known;
    for (const NamedOutput& output : model.outputs) {
        if (output.name == name) return known.size();
        known.push_back(output.name);
    }
    throw on_all_ranks(InputError(fmt::format("there is no output '{}'; model.outputs has {}", name,
                                              known.empty() ? "none" : join(known))));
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

TrainOptions with_sample_grain(TrainOptions train, const Model& model) {
    constexpr Index usual = 32;
    if (train.sample_grain > 0) return train;
    train.sample_grain =
        model.precision == Precision::float32 ? usual : std::max(usual, long_leaf(train.batch));
    return train;
}

Index default_grain(Index size) {
    return static_cast<Index>(std::bit_floor<std::uint64_t>(std::clamp<Index>(size / 8, 1, 32)));
}

std::string default_layer_name(std::size_t position) {
    return fmt::format("layer{}", position + 1);
}

Graph resolve(const Model& model, int ranks) {
    Graph graph = resolve_layers(model, ranks);
    for (const auto rewrite : {with_adapters, with_frozen_layers}) {
        if (const std::optional<Model> changed = rewrite(graph))
            graph = resolve_layers(*changed, ranks);
    }
    return graph;
}

}  // namespace ganglion
