#include "job/fine_tuning.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <set>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"
#include "job/layer_registry.hpp"
#include "job/validate.hpp"

namespace ganglion {
namespace {

/// The name of the attention layer that a layer is an early part of, or else its own.
std::string name_of_whole(const std::string& name, const std::set<std::string>& all) {
    for (const std::string_view suffix : {"_qkv", "_qk_norm"}) {
        if (!name.ends_with(suffix)) continue;
        std::string whole = name.substr(0, name.size() - suffix.size());
        if (all.contains(whole + "_heads")) return whole;
    }
    return name;
}

bool has_weights_to_freeze(const GraphNode& layer) {
    return layer.options().frozen || layer.centring.over_batch ||
           std::any_of(layer.parameters.begin(), layer.parameters.end(),
                       std::mem_fn(&ParameterSpec::trained));
}

}  // namespace

std::vector<bool> layers_matching(const Graph& graph, const std::vector<std::string>& patterns,
                                  const std::string& key, bool (*eligible)(const GraphNode&),
                                  std::string_view kind) {
    const std::vector<std::string> list = graph.layer_names();
    const std::set<std::string> all(list.begin(), list.end());
    std::vector<bool> chosen(list.size());
    for (const std::string& given : patterns) {
        std::string pattern = given;
        std::replace(pattern.begin(), pattern.end(), '.', '_');
        const auto matches = [&](const std::string& name) {
            return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
        };
        std::vector<std::string> others;
        bool is_used = false;
        for (const GraphNode& layer : graph.layers) {
            if (!eligible(layer)) continue;
            if (matches(layer.name) || matches(name_of_whole(layer.name, all))) {
                chosen[layer.position] = is_used = true;
            } else if (!layer.is_adapter) {
                others.push_back(layer.name);
            }
        }
        if (is_used) continue;
        throw SettingError(key, fmt::format("has '{}', which matches no {}; those are {}", given,
                                            kind, others.empty() ? "none" : abridged(others)));
    }
    return chosen;
}

std::optional<Model> with_frozen_layers(const Graph& graph) {
    if (!graph.model.lora && graph.model.freeze.empty()) return {};
    const std::vector<bool> named =
        layers_matching(graph, graph.model.freeze, "train.freeze", has_weights_to_freeze,
                        "layer that has parameters of its own");
    const Layers layers = layers_of(graph.model);
    bool is_changed = false;
    for (const GraphNode& layer : graph.layers) {
        const bool is_adapted =
            graph.model.lora && !layer.is_adapter && has_weights_to_freeze(layer);
        if (named[layer.position] || is_adapted)
            is_changed |= !std::exchange(layers[layer.position]->options.frozen, true);
    }
    if (!is_changed) return {};
    Model model = graph.model;
    model.layers.assign(layers.begin(), layers.end());
    return model;
}

}  // namespace ganglion
