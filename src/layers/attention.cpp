// Self-attention. Its projections are dense layers of their own, and this file has the part between
// them. A rank owns whole groups: a head of keys and values, with the heads of queries that use it.

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "job/layer_registry.hpp"
#include "job/validate.hpp"
#include "layers/op.hpp"
#include "partition/ghost_windows.hpp"

namespace ganglion {
namespace {

struct HeadCounts {
    Index groups = 1;
    Index group_heads = 1;
    Index size = 1;
    Index leaf_groups = 1;  ///< in a leaf of the sums that the projections take over the heads

    Index group_inputs() const { return (group_heads + 2) * size; }
    Index group_outputs() const { return group_heads * size; }
};

/// In bfloat16 the leaves are long. If there can be 8 or 4 equal ones, as many ranks are even.
Index long_leaf_groups(Index groups) {
    const bool has_quarters = groups > most_long_leaves && groups % 8 == 4;
    return divide_up(groups, has_quarters ? 4 : most_long_leaves);
}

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
        if (step.goal.new_positions) extend_cache(qkv);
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
        const View angles = program.angles({spec_.rotary_base, counts_.size, step.positions});
        program.add(Map{to.size() / step.positions, step.positions,
                        Rotate{from, to, angles, direction, counts_.group_heads, counts_.size,
                               slots.size(), step.positions}});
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
                .first_position = 0,
                .causal = spec_.causal,
                .scale = default_bound(counts_.size),
                .qkv = qkv,
                .keys = qkv.from(counts_.group_outputs() * samples),
                .key_capacity = step.positions,
                .group_stride = counts_.group_inputs() * samples,
                .output = output,
                .largest = statistics.part(0, queries_),
                .inverse = statistics.from(queries_),
                .dropout = {{step.seed, Purpose::dropout, static_cast<Index>(layer.position)},
                            static_cast<std::uint32_t>(rate * 0x1p32),
                            static_cast<float>(1 / (1 - rate)),
                            rate > 0 ? program.step_number() : View(),
                            placed.owners.of(rank).begin / counts_.size,
                            first_sample,
                            divide_up(step.positions, 4)}};
    }

    /// Appends the new keys and values to the cache, and has the kernel read them all from there.
    void extend_cache(const View& qkv) {
        const Index capacity = step.goal.cache_capacity;
        const Index rows = 2 * counts_.size * slots.size();
        const View cache = program.cache(layer, groups_ * rows * capacity);
        const Position size{1, groups_, rows, step.positions};
        program.copy(qkv.part({counts_.group_outputs() * samples,
                               size,
                               {0, arrays_.group_stride, step.positions, 1}}),
                     cache.part({0, size, {0, rows * capacity, capacity, 1}}).at_first_position(1));
        arrays_.keys = cache;
        arrays_.key_capacity = capacity;
        arrays_.group_stride = rows * capacity;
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
                {"projections", &spec_.projections}, {"grain", &spec_.grain}};
    }

    Layers parts(const GraphNode& layer) override {
        count_heads(layer);
        if (!spec_.projections) return {};
        Attention middle = spec_;
        middle.name = name + "_heads";
        middle.projections = false;
        middle.activation = Activation::identity;
        middle.options = {};
        LayerOptions own = options;
        own.inputs.clear();
        LayerOptions first = own;
        first.slope = default_slope;
        return layers_of(Model(layer.input)
                             .add(Dense{.name = name + "_qkv",
                                        .size = counts_.groups * counts_.group_inputs(),
                                        .grain = counts_.leaf_groups * counts_.group_inputs(),
                                        .connectivity = Connectivity::broadcast,
                                        .options = first})
                             .add(middle)
                             .add(Dense{.name = name,
                                        .size = layer.input.size(),
                                        .activation = activation,
                                        .connectivity = Connectivity::broadcast,
                                        .options = own}));
    }

    void resolve(GraphNode& layer, const ModelOutline& /*model*/) override {
        count_heads(layer);
        if (layer.input.size() != counts_.groups * counts_.group_inputs()) {
            throw SettingError(
                layer.key("projections"),
                fmt::format("= false needs an input of {} queries, keys and values, not {}",
                            counts_.groups * counts_.group_inputs(), layer.input.size()));
        }
        layer.output = spec_.heads * counts_.size;
        layer.grain = counts_.leaf_groups * counts_.group_outputs();
        layer.round_products();
        layer.split.column_parallel = true;
        layer.sequence.looks_ahead = !spec_.causal;
        layer.split.attention_cost = static_cast<double>(layer.output.size()) *
                                     static_cast<double>(layer.positions) * (spec_.causal ? 1 : 2);
    }

    LayerPlacement place(const GraphNode& layer, const PlacementRequest& request) const override {
        LayerPlacement placed;
        placed.owners = split_leaves(layer.output.channels, layer.grain, request.ranks);
        placed.writes = channel_layout(layer.output, Order::samples_last, placed.owners);
        Split inputs = placed.owners;
        for (Index& start : inputs.starts)
            start = start / counts_.group_outputs() * counts_.group_inputs();
        placed.input().reads = channel_layout(layer.input, Order::samples_last, inputs);
        placed.input().terms = terms_of(placed.input().reads);
        return placed;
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
    void count_heads(const GraphNode& layer) {
        require_sequence(layer);
        const Index heads = spec_.heads;
        const Index groups = spec_.kv_heads.value_or(heads);
        check_between(layer.key("heads"), heads, 1, size_limit);
        check_between(layer.key("kv_heads"), groups, 1, heads);
        if (heads % groups != 0)
            throw SettingError(layer.key("kv_heads"),
                               fmt::format("is {}, which must divide the {} heads", groups, heads));
        const Index parts = spec_.projections ? heads : heads + 2 * groups;
        if (!spec_.head_size && layer.input.size() % parts != 0) {
            throw SettingError(layer.key("heads"),
                               fmt::format("is {}, but its input of {} does not divide into {} "
                                           "equal parts; change it, or set head_size",
                                           heads, layer.input.size(), parts));
        }
        counts_ = {groups, heads / groups, spec_.head_size.value_or(layer.input.size() / parts)};
        check_between(layer.key("head_size"), counts_.size, 1, size_limit / (3 * heads));
        check_fraction(layer.key("dropout"), spec_.dropout);
        check_not_negative(layer.key("rotary_base"), spec_.rotary_base);
        if (spec_.rotary_base > 0 && counts_.size % 2 != 0) {
            throw SettingError(layer.key("rotary_base"),
                               fmt::format("needs heads of an even size, not {}", counts_.size));
        }
        counts_.leaf_groups =
            spec_.grain.value_or(layer.is_in_bfloat16() ? long_leaf_groups(groups) : 1);
        check_between(layer.key("grain"), counts_.leaf_groups, 1, groups);
        spec_.kv_heads = groups;
        spec_.head_size = counts_.size;
    }

    HeadCounts counts_;
};

}  // namespace

LayerRegistration attention_type() { return LayerRegistration::of<AttentionLayer>("attention"); }

}  // namespace ganglion
