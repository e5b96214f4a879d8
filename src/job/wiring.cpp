#include "job/wiring.hpp"

#include <set>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"
#include "job/named_ends.hpp"

namespace ganglion {

Wiring::Wiring(const Layers& layers, const Model& model) : layers_(layers), model_(model) {
    for (std::size_t position = 0; position < layers.size(); ++position) {
        std::string& name = layers[position]->name;
        if (name.empty()) name = default_layer_name(position);
        const std::string key = fmt::format("layer.{}.name", name);
        if (!is_plain_name(name)) throw SettingError(key, "may hold only letters, digits, _ and -");
        if (!positions_.emplace(name, position).second)
            throw SettingError(key, "is used by two layers");
    }
}

std::vector<LayerInput> Wiring::next_inputs(const Graph& earlier) {
    if (!earlier.layers.empty()) nodes_.push_back(earlier.layers.size() - 1);
    const std::size_t position = nodes_.size();
    const LayerType& layer = *layers_[position];
    std::vector<LayerInput> inputs;
    const auto add = [&](std::size_t source) {
        const GraphNode& node = earlier.layers[nodes_[source]];
        inputs.push_back({node.position, node.output, node.name, 0, node.positions});
    };
    const std::string key = fmt::format("layer.{}.inputs", layer.name);
    if (layer.reads_nothing()) {
        if (layer.options.inputs.empty()) return {{{}, 1, std::string(model_input_name)}};
        throw SettingError(
            key, fmt::format("must be left out, since {} reads nothing", type_name_of(layer)));
    }
    for (const std::string& name : layer.options.inputs) {
        const std::optional<std::size_t> source = find(position, name);
        source ? add(*source) : inputs.push_back(model_input(model_, name).value());
    }
    if (inputs.empty() && position == 0 && !model_.inputs.empty())
        throw SettingError(key, "must say which of model.inputs the first layer reads");
    if (inputs.empty())
        position > 0 ? add(position - 1)
                     : inputs.push_back({{}, model_.input, std::string(model_input_name)});

    if (layer.joins_inputs() && inputs.size() < 2)
        throw SettingError(key,
                           fmt::format("must name two or more layers for {}", type_name_of(layer)));
    if (!layer.joins_inputs() && inputs.size() > (layer.takes_memory() ? 2 : 1)) {
        throw SettingError(
            key,
            fmt::format("names {} layers, but {} reads {}; join them with add, multiply or concat",
                        inputs.size(), type_name_of(layer),
                        layer.takes_memory() ? "one or two" : "one"));
    }
    return inputs;
}

std::optional<std::size_t> Wiring::find(std::size_t position, const std::string& name) const {
    const std::string& reader = layers_[position]->name;
    const auto refuse = [&](const std::string& cause) {
        throw SettingError(fmt::format("layer.{}.inputs", reader),
                           fmt::format("names '{}', {}", printable(name), cause));
    };
    const auto found = positions_.find(name);
    if (model_input(model_, name)) {
        if (found == positions_.end()) return {};
        refuse("which is both the model's input and a layer; give the layer another name");
    }
    if (found == positions_.end()) {
        std::vector<std::string> known;
        if (model_.inputs.empty()) known.emplace_back(model_input_name);
        for (const NamedInput& input : model_.inputs) known.push_back(input.name);
        for (std::size_t i = 0; i < position; ++i) known.push_back(layers_[i]->name);
        const auto match = near_match(name, known);
        refuse("which is unknown; " + (match ? fmt::format("the nearest name is '{}'", *match)
                                             : "it can read " + abridged(known)));
    }
    if (found->second < position) return found->second;
    refuse(depends_on(found->second, position)
               ? fmt::format("which makes a cycle, since that needs the output of {}", reader)
               : "which is a later layer; a layer can read only earlier ones");
    return {};
}

bool Wiring::depends_on(std::size_t later, std::size_t layer) const {
    std::set<std::string> reached{layers_[layer]->name};
    for (std::size_t i = layer + 1; i <= later; ++i) {
        const std::vector<std::string>& inputs = layers_[i]->options.inputs;
        const auto is_reached = [&](const std::string& name) { return reached.contains(name); };
        if (inputs.empty() ? is_reached(layers_[i - 1]->name)
                           : std::any_of(inputs.begin(), inputs.end(), is_reached))
            reached.insert(layers_[i]->name);
    }
    return reached.contains(layers_[later]->name);
}

}  // namespace ganglion
