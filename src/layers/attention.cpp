// Self-attention. Its projections are dense layers of their own, and this file has the part between
// them.

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "job/layer_registry.hpp"
#include "job/validate.hpp"
#include "layers/heads.hpp"
#include "partition/ghost_windows.hpp"

namespace ganglion {
namespace {

/// `Value` is the type of the queries, the keys and the values. The two tasks are of its precision.
template <class Value, class Forward, class Backward>
class AttentionOp final : public Op {
public:
    AttentionOp(const OpSetting& setting, const Attention& spec, HeadCounts counts)
        : Op(setting), spec_(spec), counts_(counts) {}

    void forward(const View& input, const View& output) override {
        if (groups_ == 0) return;
        const View qkv = spec_.rotary_base > 0 ? rotate(input, new_qkv(), 1) : input;
        // The backward pass needs the output from before any activation function.
        const bool keeps_copy = step.goal.trains() && layer.activation != Activation::identity;
        const View own_output = keeps_copy ? program.tensor(placed.writes, layer.storage) : output;
        arrays_ = arrays(qkv, own_output);
        if (step.goal.cache_columns > 0) extend_cache();
        program.add(Forward{{arrays_}});
        if (keeps_copy) program.copy(own_output, output);
    }

    void backward(const BackwardViews& views) override {
        if (groups_ == 0) return;
        for (const View& term : views.terms) {
            const bool is_direct = spec_.rotary_base == 0 && term.precision() == layer.precision;
            const View gradient = is_direct ? term : new_qkv();
            program.add(Backward{{arrays_}, views.delta, gradient, program.scratch(queries_)});
            if (spec_.rotary_base > 0) {
                rotate(gradient, term, -1);
            } else if (!is_direct) {
                program.copy(gradient, term);
            }
        }
    }

private:
    View new_qkv() { return program.tensor(placed.input().reads, layer.precision); }

    View rotate(const View& from, const View& to, float direction) {
        const View angles = program.angles(
            {spec_.rotary_base, counts_.size, spec_.rotary_scaling.value_or(RotaryScaling())});
        program.add(
            Map{to.size() / samples, samples,
                Rotate{from, to, angles, direction, counts_.group_heads, counts_.size, samples}});
        return to;
    }

    AttentionArraysOf<Value> arrays(const View& qkv, const View& output) const {
        const double rate = step.goal.trains() ? spec_.dropout : 0;
        const View statistics = program.scratch(2 * queries_);
        return {.groups = groups_,
                .group_heads = counts_.group_heads,
                .size = counts_.size,
                .samples = slots.size(),
                .length = step.positions,
                .causal = spec_.causal,
                .window = spec_.window.value_or(size_limit),
                .scale = default_bound(counts_.size),
                .sequences = program.sequences(),
                .qkv = qkv,
                .keys = qkv.from(counts_.group_outputs() * samples),
                .key_stride = samples,
                .group_stride = counts_.group_inputs() * samples,
                .output = output,
                .largest = statistics.part(0, queries_),
                .inverse = statistics.from(queries_),
                .dropout = {{step.seed, Purpose::dropout, layer.random_key()},
                            static_cast<std::uint32_t>(rate * 0x1p32),
                            static_cast<float>(1 / (1 - rate)),
                            rate > 0 ? program.step_number() : View(),
                            placed.owners.of(rank).begin / counts_.size,
                            first_sample,
                            divide_up(step.positions, 4)}};
    }

    /// Appends the new keys and values to the cache, and has the kernel read them all from there.
    void extend_cache() {
        const Index columns = step.goal.cache_columns;
        const Index rows = 2 * counts_.size;
        const View cache = program.cache(layer, groups_ * rows * columns);
        program.add(Map{groups_ * rows, samples,
                        StoreKeys<Value>{arrays_.keys, arrays_.sequences, cache, rows,
                                         arrays_.group_stride, samples, columns}});
        arrays_.keys = cache;
        arrays_.key_stride = columns;
        arrays_.group_stride = rows * columns;
    }

    const Attention& spec_;
    HeadCounts counts_;
    Index groups_ = placed.owners.of(rank).size() / counts_.group_outputs();
    Index queries_ = groups_ * counts_.group_heads * samples;
    AttentionArraysOf<Value> arrays_{};
};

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
        chain.add(Dense{.name = name + "_qkv",
                        .size = counts_.groups * counts_.group_inputs(),
                        .grain = counts_.leaf_groups * counts_.group_inputs(),
                        .connectivity = Connectivity::broadcast,
                        .options = first});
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
        if (!spec_.fused_qkv.value_or(false))
            layer.sequence.qkv =
                QkvForm{counts_.groups, {counts_.group_outputs(), counts_.size, counts_.size}};
        layer.output = spec_.heads * counts_.size;
        layer.grain = counts_.leaf_groups * counts_.group_outputs();
        layer.round_products();
        layer.split.column_parallel = true;
        layer.sequence.looks_ahead = !spec_.causal;
        const Index twice_the_keys = std::min(layer.positions * (spec_.causal ? 1 : 2),
                                              2 * spec_.window.value_or(size_limit));
        layer.split.attention_cost =
            static_cast<double>(layer.output.size()) * static_cast<double>(twice_the_keys);
    }

    LayerPlacement place(const GraphNode& layer, const PlacementRequest& request) const override {
        return counts_.place(layer, request.ranks);
    }

    std::unique_ptr<Op> make_op(const OpSetting& setting) const override {
        using Plain = AttentionOp<float, AttentionForward, AttentionBackward>;
        using Rounded = AttentionOp<Bfloat16, RoundedAttentionForward, RoundedAttentionBackward>;
        if (setting.layer.is_in_bfloat16())
            return std::make_unique<Rounded>(setting, spec_, counts_);
        return std::make_unique<Plain>(setting, spec_, counts_);
    }

    std::vector<Index> inputs_of(const GraphNode& layer, Index neuron) const override {
        return indices_of(
            {even_part(layer.input.size(), counts_.groups, neuron / counts_.group_outputs())});
    }

private:
    /// Checks the keys, and fills in their defaults.
    void check_keys(const GraphNode& layer) {
        counts_ = HeadCounts::of(layer, {spec_.heads, spec_.kv_heads, spec_.head_size, spec_.grain},
                                 !spec_.projections);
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
