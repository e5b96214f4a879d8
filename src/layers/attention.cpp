// Attention's settings and placement. Its projections are dense layers of their own, and
// attention_op.cpp has the work between them.

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "job/layer_registry.hpp"
#include "job/validate.hpp"
#include "layers/heads.hpp"
#include "partition/ghost_windows.hpp"

namespace ganglion {
namespace {

class AttentionLayer final : public SpecLayer<Attention> {
public:
    std::vector<LayerKey> keys() override {
        return {{"heads", &spec_.heads, true},       {"kv_heads", &spec_.kv_heads},
                {"head_size", &spec_.head_size},     {"causal", &spec_.causal},
                {"rotary_base", &spec_.rotary_base}, {"dropout", &spec_.dropout},
                {"projections", &spec_.projections}, {"grain", &spec_.grain},
                {"window", &spec_.window},           {"rotary_scaling", &spec_.rotary_scaling},
                {"qk_norm", &spec_.qk_norm},         {"output_bias", &spec_.output_bias},
                {"fused_qkv", &spec_.fused_qkv}};
    }

    bool takes_memory() const override { return true; }

    Layers parts(const GraphNode& layer) override {
        check_keys(layer);
        if (!spec_.projections) return {};
        Attention middle = spec_;
        middle.name = name + "_heads";
        middle.projections = false;
        middle.activation = Activation::identity;
        middle.options = {};
        middle.qk_norm.reset();
        middle.output_bias.reset();
        LayerOptions last = options;
        last.inputs.clear();
        LayerOptions first = last;
        first.slope = default_slope;
        last.bias = spec_.output_bias.value_or(options.bias);
        Model chain(layer.input);
        const auto project = [&](const std::string& suffix, Index group_size) {
            chain.add(Dense{.name = name + suffix,
                            .size = counts_.groups * group_size,
                            .grain = counts_.leaf_groups * group_size,
                            .connectivity = Connectivity::broadcast,
                            .options = first});
        };
        if (layer.inputs.size() == 1) {
            project("_qkv", counts_.group_inputs());
        } else {
            first.inputs = {layer.inputs[0].name};
            project("_q", counts_.group_outputs());
            first.inputs = {layer.inputs[1].name};
            project("_kv", 2 * counts_.size);
            middle.options.inputs = {name + "_q", name + "_kv"};
        }
        if (spec_.qk_norm) {
            chain.add(QkNorm{.name = name + "_qk_norm",
                             .heads = spec_.heads,
                             .kv_heads = spec_.kv_heads,
                             .head_size = spec_.head_size,
                             .eps = *spec_.qk_norm,
                             .grain = spec_.grain,
                             .options = {.frozen = options.frozen,
                                         .lr_scale = options.lr_scale,
                                         .weight_decay = options.weight_decay}});
        }
        chain.add(middle).add(Dense{.name = name,
                                    .size = layer.input.size(),
                                    .activation = activation,
                                    .connectivity = Connectivity::broadcast,
                                    .options = last});
        return layers_of(chain);
    }

    void resolve(GraphNode& layer, const ModelOutline& /*model*/) override {
        check_keys(layer);
        if (spec_.qk_norm || spec_.output_bias)
            throw SettingError(layer.key(spec_.qk_norm ? "qk_norm" : "output_bias"),
                               "needs projections = true");
        layer.sequence.fixes_length = layer.inputs.size() > 1;
        if (!spec_.fused_qkv.value_or(false) && layer.inputs.size() == 1)
            layer.sequence.qkv =
                QkvForm{counts_.groups, {counts_.group_outputs(), counts_.size, counts_.size}};
        layer.output = spec_.heads * counts_.size;
        layer.grain = counts_.leaf_groups * counts_.group_outputs();
        layer.round_products();
        layer.split.column_parallel = true;
        layer.sequence.looks_ahead = !spec_.causal && layer.inputs.size() == 1;
        const Index twice_the_keys =
            std::min(layer.inputs.back().positions * (spec_.causal ? 1 : 2),
                     2 * spec_.window.value_or(size_limit));
        layer.split.attention_cost =
            static_cast<double>(layer.output.size()) * static_cast<double>(twice_the_keys);
    }

    LayerPlacement place(const GraphNode& layer, const PlacementRequest& request) const override {
        return counts_.place(layer, request.ranks);
    }

    std::unique_ptr<Op> make_op(const OpSetting& setting) const override {
        return make_attention_op(setting, spec_, counts_);
    }

    std::vector<Index> inputs_of(const GraphNode& layer, Index neuron) const override {
        return indices_of(
            {even_part(layer.input.size(), counts_.groups, neuron / counts_.group_outputs())});
    }

private:
    /// Checks the keys, and fills in their defaults.
    void check_keys(const GraphNode& layer) {
        counts_ = HeadCounts::of(layer, {spec_.heads, spec_.kv_heads, spec_.head_size, spec_.grain},
                                 !spec_.projections && layer.inputs.size() == 1);
        if (layer.inputs.size() > 1) check_memory(layer);
        check_fraction(layer.key("dropout"), spec_.dropout);
        check_not_negative(layer.key("rotary_base"), spec_.rotary_base);
        if (spec_.rotary_base > 0 && counts_.size % 2 != 0) {
            throw SettingError(layer.key("rotary_base"),
                               fmt::format("needs heads of an even size, not {}", counts_.size));
        }
        check_between(layer.key("window"), spec_.window.value_or(1), 1, size_limit);
        if (spec_.window && !spec_.causal)
            throw SettingError(layer.key("window"), "needs causal = true");
        check_not_negative(layer.key("qk_norm"), spec_.qk_norm.value_or(0));
        if (spec_.rotary_scaling) check_scaling(layer.key("rotary_scaling"), *spec_.rotary_scaling);
    }

    void check_memory(const GraphNode& layer) const {
        const LayerInput& memory = layer.inputs[1];
        if (memory.positions == 0)
            throw SettingError(layer.key("inputs"),
                               "must name two sequences, but " + memory.name + " is none");
        if (spec_.causal || spec_.rotary_base > 0 || spec_.qk_norm)
            throw SettingError(layer.key(spec_.causal    ? "causal"
                                         : spec_.qk_norm ? "qk_norm"
                                                         : "rotary_base"),
                               "is for attention that has one input");
        const Index queries = counts_.groups * counts_.group_outputs();
        const Index others = counts_.groups * 2 * counts_.size;
        if (!spec_.projections && (layer.input.size() != queries || memory.shape.size() != others))
            throw SettingError(
                layer.key("inputs"),
                fmt::format("must have {} features of queries, and {} of keys and values", queries,
                            others));
    }

    void check_scaling(const std::string& key, const RotaryScaling& scaling) const {
        const auto [factor, low, high, positions] = scaling;
        if (spec_.rotary_base == 0) throw SettingError(key, "needs a rotary_base");
        if (factor > 0 && factor < 1e30 && low >= 0 && low < high && high < 1e30 && positions > 0)
            return;
        throw SettingError(key,
                           "needs a factor and original_positions above 0, and a high_freq_factor "
                           "above its low_freq_factor");
    }

    HeadCounts counts_;
};

}  // namespace

LayerRegistration attention_type() { return LayerRegistration::of<AttentionLayer>("attention"); }

}  // namespace ganglion
