// LoRA, as a rewrite of a model: each adapter is made of ordinary layers.

#include <algorithm>
#include <map>
#include <set>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "job/fine_tuning.hpp"
#include "job/layer_registry.hpp"
#include "job/validate.hpp"

namespace ganglion {
namespace {

constexpr std::string_view adapter_suffix = "_lora";

std::vector<bool> layers_to_adapt(const Graph& graph, const Lora& lora) {
    const auto eligible = [](const GraphNode& layer) {
        return layer.weights.can_be_adapted && !layer.is_adapter;
    };
    if (!lora.layers.empty())
        return layers_matching(graph, lora.layers, "model.lora", eligible,
                               "dense or attention layer");
    std::vector<bool> chosen(graph.layers.size());
    std::transform(graph.layers.begin(), graph.layers.end(), chosen.begin(), eligible);
    // The output layer is the last dense one, even if something follows it.
    const auto output = std::find(chosen.rbegin(), chosen.rend(), true);
    if (output != chosen.rend()) *output = false;
    if (std::find(chosen.begin(), chosen.end(), true) != chosen.end()) return chosen;
    throw SettingError("model.lora",
                       "reaches no layer: by default it covers the dense and attention "
                       "layers but the last. Name some in its `layers`");
}

/// The dense layers that make the queries, keys and values of attention, by their positions.
std::map<std::size_t, QkvForm> qkv_layers(const Graph& graph) {
    std::map<std::size_t, QkvForm> found;
    for (const GraphNode& layer : graph.layers) {
        if (!layer.sequence.qkv) continue;
        std::optional<std::size_t> source = layer.source();
        // A norm may lie in between.
        if (source && !graph.layers[*source].weights.can_be_adapted)
            source = graph.layers[*source].source();
        if (source && graph.layers[*source].output == layer.input)
            found[*source] = *layer.sequence.qkv;
    }
    return found;
}

/// Adds the layers of one adapter to a model that ends with the layer it is for.
class AdapterWriter {
public:
    AdapterWriter(Model& model, const Graph& graph, const GraphNode& base, std::string input)
        : model_(model), lora_(model.lora.value()), base_(base), input_(std::move(input)) {
        // A rank then multiplies the inputs that it owns, and only the thin result travels.
        const Index owned = base.source() ? graph.layers[*base.source()].grain : 1;
        input_grain_ = base.split.row_parallel
                           ? base.weights.input_grain
                           : round_up(divide_up(base.input.size(), most_long_leaves), owned);
    }

    void write(const QkvForm* form) {
        const std::string name = base_.name + std::string(adapter_suffix);
        if (form != nullptr) {
            write_three(name, *form);
        } else {
            write_pair(name, base_.output.size(), base_.grain);
        }
        model_.add(
            Add{.name = name,
                .activation = base_.activation,
                .options = {.inputs = {base_.name, name + "_b"}, .slope = base_.options().slope}});
    }

private:
    void write_pair(const std::string& name, Index size, Index grain) {
        std::string input = input_;
        if (lora_.dropout > 0) {
            model_.add(Dropout{
                .name = name + "_dropout", .rate = lora_.dropout, .options = {.inputs = {input}}});
            input = name + "_dropout";
        }
        model_.add(Dense{.name = name + "_a",
                         .size = lora_.rank,
                         .grain = lora_.rank,
                         .connectivity = Connectivity::broadcast,
                         .input_grain = input_grain_,
                         .options = {.inputs = {input}, .bias = false}});
        model_.add(
            Scale{.name = name + "_scale",
                  .factor = static_cast<float>(lora_.alpha / static_cast<double>(lora_.rank))});
        model_.add(Dense{.name = name + "_b",
                         .size = size,
                         .grain = grain,
                         .connectivity = Connectivity::broadcast,
                         .options = {.bias = false, .init_std = 0}});
    }

    /// Their leaves have the same groups of heads as the frozen layer's, so nothing moves between
    /// ranks.
    void write_three(const std::string& name, const QkvForm& form) {
        const Index leaf_groups = divide_up(base_.grain * form.groups, base_.output.size());
        std::vector<std::string> parts;
        for (std::size_t i = 0; i < form.sizes.size(); ++i) {
            const std::string part = name + "_" + "qkv"[i];
            write_pair(part, form.groups * form.sizes[i], leaf_groups * form.sizes[i]);
            parts.push_back(part + "_b");
        }
        model_.add(
            Concat{.name = name + "_b", .options = {.inputs = parts}, .groups = form.groups});
    }

    Model& model_;
    const Lora& lora_;
    const GraphNode& base_;
    std::string input_;
    Index input_grain_ = 1;
};

/// A checkpoint's job lists its adapters' layers, and a new `model.lora` must not pass for them.
void check_written_adapter(const GraphNode& layer, LayerType& type, const Lora& lora) {
    if (!layer.name.ends_with("_scale")) return;
    const auto factor = static_cast<float>(lora.alpha / static_cast<double>(lora.rank));
    const std::vector<LayerKey> keys = type.keys();
    const auto* stored = keys.empty() ? nullptr : std::get_if<float*>(&keys[0].field);
    if (layer.output.size() == lora.rank && stored != nullptr && **stored == factor) return;
    throw SettingError(
        "model.lora",
        fmt::format("has another rank or alpha than the model's own adapter {}", layer.name));
}

}  // namespace

std::string adapted_name(const std::string& name) {
    const std::size_t at = (name + "_").rfind(std::string(adapter_suffix) + "_");
    return at == std::string::npos ? "" : name.substr(0, at);
}

std::optional<Model> with_adapters(const Graph& graph) {
    if (!graph.model.lora) return {};
    const Lora& lora = *graph.model.lora;
    check_between("model.lora.rank", lora.rank, 1, size_limit);
    check_fraction("model.lora.dropout", lora.dropout);
    if (!(lora.alpha > 0 && lora.alpha < 1e30))
        throw SettingError("model.lora.alpha", "must be finite and above 0");
    std::vector<bool> chosen = layers_to_adapt(graph, lora);
    const Layers layers = layers_of(graph.model);
    std::set<std::string> adapted;
    for (const GraphNode& layer : graph.layers) {
        if (!layer.is_adapter) continue;
        adapted.insert(adapted_name(layer.name));
        check_written_adapter(layer, *layers[layer.position], lora);
    }

    for (const GraphNode& layer : graph.layers)
        chosen[layer.position] = chosen[layer.position] && !adapted.contains(layer.name);
    if (std::find(chosen.begin(), chosen.end(), true) == chosen.end()) return {};

    const auto name_to_read = [&](const LayerInput& input) {
        return input.source && chosen[*input.source] ? input.name + std::string(adapter_suffix)
                                                     : input.name;
    };
    const std::map<std::size_t, QkvForm> forms = qkv_layers(graph);
    Model model = graph.model;
    model.layers.clear();
    for (std::size_t i = 0; i < model.outputs.size(); ++i) {
        const std::size_t position = graph.outputs[i].position;
        if (chosen[position])
            model.outputs[i].layer = graph.layers[position].name + std::string(adapter_suffix);
    }
    for (const GraphNode& layer : graph.layers) {
        LayerType& type = *layers[layer.position];
        for (std::size_t i = 0; i < type.options.inputs.size(); ++i)
            type.options.inputs[i] = name_to_read(layer.inputs[i]);
        model.add_layer(layers[layer.position]);
        if (!chosen[layer.position]) continue;
        type.activation = Activation::identity;
        type.options.slope = default_slope;
        const auto form = forms.find(layer.position);
        AdapterWriter(model, graph, layer, name_to_read(layer.inputs[0]))
            .write(form != forms.end() ? &form->second : nullptr);
    }
    return model;
}

}  // namespace ganglion
