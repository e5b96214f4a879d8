#include "job/wiring.hpp"

#include <set>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"

namespace ganglion {

Wiring::Wiring(const Layers& layers) : layers_(layers) {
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
    const auto add = [&](std::optional<std::size_t> source) {
        if (!source)
            return inputs.push_back({{}, earlier.model.input, std::string(model_input_name)});
        const GraphNode& node = earlier.layers[nodes_[*source]];
        inputs.push_back({node.position, node.output, node.name});
    };
    for (const std::string& name : layer.options.inputs) add(find(position, name));
    if (inputs.empty()) add(position > 0 ? std::optional(position - 1) : std::nullopt);
    const std::string key = fmt::format("layer.{}.inputs", layer.name);
    if (layer.joins_inputs() && inputs.size() < 2) {
        throw SettingError(key,
                           fmt::format("must name two or more layers for {}", type_name_of(layer)));
    }
    if (!layer.joins_inputs() && inputs.size() > 1) {
        throw SettingError(
            key,
            fmt::format("names {} layers, but {} reads one; join them with add, multiply or concat",
                        inputs.size(), type_name_of(layer)));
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
    if (name == model_input_name) {
        if (found == positions_.end()) return {};
        refuse("which is both the model's input and a layer; give the layer another name");
    }
    if (found == positions_.end()) {
        std::vector<std::string> known{std::string(model_input_name)};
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
