#include "job/repeats.hpp"

#include <map>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "job/graph.hpp"
#include "job/job_document.hpp"
#include "job/layer_registry.hpp"

namespace ganglion {
namespace {

/// The names that one repetition of a block gives a meaning to.
struct Scope {
    const Scope* outer = nullptr;
    std::string prefix{};
    std::map<std::string, std::string> names{};

    std::string full_name(const std::string& name) const {
        if (const auto found = names.find(name); found != names.end()) return found->second;
        return outer != nullptr ? outer->full_name(name) : name;
    }
};

class Expander {
public:
    explicit Expander(const std::function<std::string(const toml::node&)>& place) : place_(place) {}

    /// `input` is what the first layer reads, unless it says otherwise.
    void add_layers(const toml::array& layers, Scope& scope, std::string input) {
        // So that a layer which reads a later one of its block does not find an outer one instead.
        for (std::size_t i = 0; scope.outer != nullptr && i < layers.size(); ++i) {
            const std::string name = name_of(layers[i], scope, i);
            scope.names.try_emplace(name, scope.prefix + name);
        }
        for (std::size_t i = 0; i < layers.size(); ++i, input = latest_) {
            const std::string name = name_of(layers[i], scope, i);
            if (is_repeat(layers[i])) {
                add_block(*layers[i].as_table(), name, scope, input);
            } else {
                add_layer(layers[i], scope.prefix + name, scope, input);
            }
            scope.names[name] = latest_;
        }
    }

    ExpandedLayers result;

private:
    std::string name_of(const toml::node& layer, const Scope& scope, std::size_t position) const {
        if (scope.outer == nullptr) position = result.layers.size();
        return layer.at_path("name").value_or(is_repeat(layer)
                                                  ? fmt::format("block{}_", position + 1)
                                                  : default_layer_name(position));
    }

    [[noreturn]] void refuse(const toml::node& node, const std::string& block, std::string_view key,
                             std::string_view cause) const {
        throw InputError(fmt::format("{}: layer.{}.{} {}", place_(node), shortened(block),
                                     shortened(std::string(key)), cause));
    }

    void check_block(const toml::table& block, const std::string& name) const {
        for (const auto& [key, node] : block) {
            if (key == "times") {
                if (!node.is_integer() || node.value_or(Index{0}) < 1)
                    refuse(node, name, key, "must be a whole number of at least 1");
            } else if (key == "layers") {
                if (!node.is_array_of_tables()) refuse(node, name, key, "must be a list of layers");
            } else if (key == "name") {
                if (!is_plain_name(node.value_or("")))
                    refuse(node, name, key, "may hold only letters, digits, _ and -");
            } else if (key == "inputs") {
                if (!only_input(node)) refuse(node, name, key, "must name one layer");
            } else if (key != "type") {
                refuse(node, name, key,
                       "is unknown; a repeat has the keys name, times, layers and inputs");
            }
        }
        for (const char* key : {"times", "layers"}) {
            if (!block.contains(key)) refuse(block, name, key, "is missing");
        }
    }

    static std::optional<std::string> only_input(const toml::node& node) {
        const toml::array* list = node.as_array();
        return (list != nullptr && list->size() == 1 ? list->front() : node).value<std::string>();
    }

    void add_block(const toml::table& block, const std::string& name, const Scope& outer,
                   std::string input) {
        check_block(block, name);
        if (const toml::node* given = block.get("inputs"))
            input = outer.full_name(only_input(*given).value_or(""));
        for (Index turn = 1; turn <= block["times"].value_or(Index{0}); ++turn, input = latest_) {
            Scope scope{&outer,
                        fmt::format("{}{}{}_", outer.prefix, name, turn),
                        {{std::string(model_input_name), input}}};
            add_layers(*block["layers"].as_array(), scope, input);
            if (result.layers.size() > repeated_layer_limit ||
                result.origins.size() > 64 * repeated_layer_limit ||
                text_bytes_ > 256 * repeated_layer_limit) {
                refuse(
                    *block.get("times"), name, "times",
                    fmt::format("takes the model past the limit of {} layers, or 16 MiB of names",
                                repeated_layer_limit));
            }
        }
    }

    void add_layer(const toml::node& layer, const std::string& name, const Scope& scope,
                   const std::string& input) {
        result.layers.push_back(layer);
        if (toml::table* copy = result.layers.back().as_table()) {
            copy->insert("name", name);
            if (auto* given = (*copy)["name"].as_string()) *given = name;
            if (input != latest_) copy->insert("inputs", input);
            if (layer.as_table()->contains("inputs")) rename_inputs(*copy->get("inputs"), scope);
        }
        note_origin(result.layers.back(), layer);
        latest_ = name;
    }

    static void rename_inputs(toml::node& inputs, const Scope& scope) {
        if (auto* one = inputs.as_string()) *one = scope.full_name(one->get());
        if (toml::array* list = inputs.as_array()) {
            for (toml::node& each : *list) rename_inputs(each, scope);
        }
    }

    void note_origin(const toml::node& copy, const toml::node& origin) {
        result.origins[&copy] = &origin;
        if (const auto* text = copy.as_string()) text_bytes_ += text->get().size();
        if (const toml::array* list = copy.as_array()) {
            for (std::size_t i = 0; i < list->size(); ++i)
                note_origin((*list)[i], (*origin.as_array())[i]);
        } else if (const toml::table* table = copy.as_table()) {
            for (const auto& [key, node] : *table) {
                const toml::node* given = origin.as_table()->get(key);
                note_origin(node, given != nullptr ? *given : origin);
            }
        }
    }

    const std::function<std::string(const toml::node&)>& place_;
    std::string latest_{model_input_name};  ///< the name of the last layer so far
    std::size_t text_bytes_ = 0;
};

}  // namespace

bool is_repeat(const toml::node& layer) {
    return layer.at_path("type").value_or(std::string_view()) == repeat_type;
}

ExpandedLayers expand_repeats(const toml::array& layers,
                              const std::function<std::string(const toml::node&)>& place) {
    Expander expander(place);
    Scope outermost;
    expander.add_layers(layers, outermost, std::string(model_input_name));
    return std::move(expander.result);
}

}  // namespace ganglion
