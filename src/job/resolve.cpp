#include "job/resolve.hpp"

#include <bit>
#include <cctype>
#include <set>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"
#include "job/names.hpp"
#include "job/validate.hpp"

namespace ganglion {
namespace {

/// What a layer needs to know about the model round it.
struct Surroundings {
    const Model& model;
    int ranks;
    bool inner_dense;  ///< neither the first nor the last dense layer
};

std::string key(const GraphNode& layer, std::string_view setting) {
    return fmt::format("layer.{}.{}", layer.name, setting);
}

void check_size(const std::string& setting, Shape shape) {
    for (const Index extent : {shape.channels, shape.rows, shape.columns}) {
        check_between(setting, extent, 1, size_limit);
    }
    if (shape.channels * shape.rows > size_limit / shape.columns) {
        throw SettingError(setting, fmt::format("gives {} values, past the limit of {}",
                                                format_shape(shape), format_count(size_limit)));
    }
}

void resolve_grain(std::optional<Index>& grain, Index size, GraphNode& layer) {
    layer.grain = grain.value_or(default_grain(size));
    check_between(key(layer, "grain"), layer.grain, 1, size_limit);
    grain = layer.grain;
}

void resolve_ghost(Dense& dense, GraphNode& layer, const Surroundings& around) {
    const std::string blocks_key = dense.blocks ? key(layer, "blocks") : "model.blocks";
    layer.blocks = dense.blocks.value_or(around.model.blocks);
    if (layer.blocks == blocks_from_ranks) layer.blocks = around.ranks;
    layer.halo = dense.halo.value_or(around.model.halo);
    check_between(blocks_key, layer.blocks, 1, size_limit);
    check_between(dense.halo ? key(layer, "halo") : "model.halo", layer.halo, 0, size_limit);
    if (layer.blocks > std::min(dense.size, layer.input.size())) {
        throw SettingError(
            blocks_key,
            fmt::format("is {}, but layer {} has only {} and {}", layer.blocks, layer.name,
                        counted(dense.size, "neuron"), counted(layer.input.size(), "input")));
    }
    dense.blocks = layer.blocks;
    dense.halo = layer.halo;
}

void resolve_layer(Dense& dense, GraphNode& layer, const Surroundings& around) {
    layer.output = dense.size;
    check_size(key(layer, "size"), layer.output);
    resolve_grain(dense.grain, dense.size, layer);
    dense.connectivity = dense.connectivity.value_or(around.inner_dense ? around.model.connectivity
                                                                        : Connectivity::broadcast);
    if (dense.connectivity == Connectivity::ghost) {
        resolve_ghost(dense, layer, around);
    } else if (dense.blocks || dense.halo) {
        throw SettingError(key(layer, dense.blocks ? "blocks" : "halo"),
                           "has no effect unless the layer has connectivity = \"ghost\"");
    }
}

void resolve_layer(Dropout& dropout, GraphNode& layer, const Surroundings& /*around*/) {
    check_fraction(key(layer, "rate"), dropout.rate);
}

void resolve_layer(LayerNorm& norm, GraphNode& layer, const Surroundings& /*around*/) {
    check_not_negative(key(layer, "eps"), norm.eps);
    resolve_grain(norm.grain, layer.output.channels, layer);
}

void resolve_window(const SlidingWindow& window, GraphNode& layer) {
    const Shape input = layer.input;
    if (!input.image) {
        throw SettingError(
            key(layer, "type"),
            fmt::format(
                "needs an image of channels, rows and columns, but its input is a vector of {}",
                input.size()));
    }
    const auto check_extent = [&](const char* name, Extent extent, Index least) {
        // A max pool keeps a position in its kernel as a float.
        for (const Index value : {extent.rows, extent.columns})
            check_between(key(layer, name), value, least, 4096);
    };
    check_extent("kernel", window.kernel, 1);
    check_extent("stride", window.stride, 1);
    check_extent("padding", window.padding, 0);
    const Shape padded(input.channels, input.rows + 2 * window.padding.rows,
                       input.columns + 2 * window.padding.columns);
    check_size(key(layer, "padding"), padded);
    if (window.kernel.rows > padded.rows || window.kernel.columns > padded.columns) {
        throw SettingError(
            key(layer, "kernel"),
            fmt::format("is {}x{}, which does not fit its input of {} with padding {}x{}",
                        window.kernel.rows, window.kernel.columns, format_shape(input),
                        window.padding.rows, window.padding.columns));
    }
    layer.window = window;
    layer.output = window.output_of(input);
}

void resolve_layer(Conv& conv, GraphNode& layer, const Surroundings& /*around*/) {
    resolve_window({conv.kernel, conv.stride, conv.padding}, layer);
    layer.output.channels = conv.filters;
    check_size(key(layer, "filters"), layer.output);
    resolve_grain(conv.grain, conv.filters, layer);
}

template <bool Largest>
void resolve_layer(Pool<Largest>& pool, GraphNode& layer, const Surroundings& /*around*/) {
    resolve_window({pool.kernel, pool.stride.value_or(pool.kernel), pool.padding}, layer);
    pool.stride = layer.window.stride;
    if (2 * pool.padding.rows > pool.kernel.rows || 2 * pool.padding.columns > pool.kernel.columns)
        throw SettingError(key(layer, "padding"), "must be at most half of the kernel");
}

void resolve_layer(BatchNorm& norm, GraphNode& layer, const Surroundings& /*around*/) {
    check_not_negative(key(layer, "eps"), norm.eps);
    if (norm.momentum != 1) check_fraction(key(layer, "momentum"), norm.momentum);
}

void check_name(const std::string& name, std::set<std::string>& taken) {
    const auto plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '-'; };
    const std::string setting = fmt::format("layer.{}.name", name);
    if (!std::all_of(name.begin(), name.end(), plain)) {
        throw SettingError(setting, "may hold only letters, digits, _ and -");
    }
    if (!taken.insert(name).second) throw SettingError(setting, "is used by two layers");
}

}  // namespace

std::string_view GraphNode::type() const { return layer_types[spec.index()]; }

std::vector<std::string> Graph::layer_names() const {
    std::vector<std::string> list;
    for (const GraphNode& layer : layers) list.push_back(layer.name);
    return list;
}

std::size_t Graph::find(std::string_view name) const {
    for (std::size_t position = 0; position < layers.size(); ++position) {
        if (layers[position].name == name) return position;
    }
    throw on_all_ranks(InputError(
        fmt::format("there is no layer '{}'; the layers are {}", name, join(layer_names()))));
}

Index default_grain(Index size) {
    return static_cast<Index>(std::bit_floor<std::uint64_t>(std::clamp<Index>(size / 8, 1, 32)));
}

std::string default_layer_name(std::size_t position) {
    return fmt::format("layer{}", position + 1);
}

Graph resolve(const Model& model, int ranks) {
    check_size("model.input", model.input);
    if (model.layers.empty()) throw SettingError("layer", "is missing: add a [[layer]]");
    const auto is_dense = [](const LayerSpec& spec) { return std::holds_alternative<Dense>(spec); };
    const Index dense_count = std::count_if(model.layers.begin(), model.layers.end(), is_dense);

    Graph resolved{model, {}};
    std::set<std::string> taken;
    Index dense_seen = 0;
    for (LayerSpec& spec : resolved.model.layers) {
        // A layer keeps the shape and the grain of its input unless it sets its own.
        GraphNode layer;
        const bool first = resolved.layers.empty();
        layer.input = layer.output = first ? model.input : resolved.output();
        layer.grain = first ? default_grain(model.input.size()) : resolved.layers.back().grain;
        dense_seen += is_dense(spec) ? 1 : 0;
        const Surroundings around{model, ranks, dense_seen > 1 && dense_seen < dense_count};
        std::visit(
            [&](auto& each) {
                if (each.name.empty()) each.name = default_layer_name(resolved.layers.size());
                check_name(each.name, taken);
                layer.name = each.name;
                layer.activation = each.activation;
                resolve_layer(each, layer, around);
            },
            spec);
        layer.spec = spec;
        resolved.layers.push_back(layer);
    }

    const auto ghost = [](const GraphNode& layer) { return layer.ghost(); };
    if (model.connectivity == Connectivity::ghost &&
        std::none_of(resolved.layers.begin(), resolved.layers.end(), ghost)) {
        throw SettingError("model.connectivity",
                           "= \"ghost\" reaches no layer: it covers the dense layers except the "
                           "first and the last. Add a hidden layer, or set it on a layer");
    }
    if (model.blocks == blocks_from_ranks) resolved.model.blocks = ranks;
    return resolved;
}

}  // namespace ganglion
