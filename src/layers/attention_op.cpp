// A rank's work between attention's projections.

#include "layers/heads.hpp"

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
        if (inputs.size() > 1) return attend_to_memory(output);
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
        if (inputs.size() > 1) return backward_to_memory(views);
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
    // With a memory, the queries and the keys are both padded to the longer one's length. They then
    // look like one sequence, whose last keys may be hidden.

    /// Where the values of [group][rows][sample][length] lie in a padded tensor, whose groups have
    /// `group_rows`.
    Section padded(Range rows, Index length, Index group_rows) const {
        const Index row = slots.size() * length_;
        return {rows.begin * row,
                {groups_, rows.size(), slots.size(), length},
                {group_rows * row, row, length_, 1}};
    }
    /// The same values in a tensor of their own.
    static View unpadded(const View& view, const Section& like) {
        const Position& size = like.size;
        return view.part({0, size, {size[1] * size[2] * size[3], size[2] * size[3], size[3], 1}});
    }
    Section place_of_input(std::size_t which) const {
        const Index queries = counts_.group_outputs();
        return padded(which == 0 ? Range{0, queries} : Range{queries, counts_.group_inputs()},
                      layer.inputs[which].positions, counts_.group_inputs());
    }
    Section place_of_output() const {
        return padded({0, counts_.group_outputs()}, positions, counts_.group_outputs());
    }
    View new_padded(Index group_rows) {
        return program.scratch(groups_ * group_rows * slots.size() * length_,
                               type_of(layer.precision));
    }
    View cleared(const View& view) {
        const Section all = Section::run({0, view.size()});
        program.copy(program.zeros(1).part({0, all.size, {}}), view);
        return view;
    }

    void attend_to_memory(const View& output) {
        const View qkv = cleared(new_padded(counts_.group_inputs()));
        for (std::size_t which = 0; which < inputs.size(); ++which)
            program.copy(unpadded(inputs[which], place_of_input(which)),
                         qkv.part(place_of_input(which)));
        const View all = new_padded(counts_.group_outputs());
        arrays_ = arrays(qkv, all);
        arrays_.most_keys = static_cast<std::int32_t>(layer.inputs[1].positions);
        program.add(Forward{{arrays_}});
        program.copy(all.part(place_of_output()), unpadded(output, place_of_output()));
    }

    void backward_to_memory(const BackwardViews& views) {
        if (!padded_gradient_) {
            const View delta = cleared(new_padded(counts_.group_outputs()));
            program.copy(unpadded(views.delta, place_of_output()), delta.part(place_of_output()));
            padded_gradient_ = new_padded(counts_.group_inputs());
            program.add(Backward{{arrays_}, delta, padded_gradient_, program.scratch(queries_)});
        }
        const Section place = place_of_input(views.which);
        for (const View& term : views.terms)
            program.copy(padded_gradient_.part(place), unpadded(term, place));
    }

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
        const Index tokens = slots.size() * length_;
        const View statistics = program.scratch(2 * queries_);
        return {.groups = groups_,
                .group_heads = counts_.group_heads,
                .size = counts_.size,
                .samples = slots.size(),
                .length = length_,
                .causal = spec_.causal,
                .window = spec_.window.value_or(size_limit),
                .scale = default_bound(counts_.size),
                .sequences = program.sequences(length_),
                .qkv = qkv,
                .keys = qkv.from(counts_.group_outputs() * tokens),
                .key_stride = tokens,
                .group_stride = counts_.group_inputs() * tokens,
                .output = output,
                .largest = statistics.part(0, queries_),
                .inverse = statistics.from(queries_),
                .dropout = {{step.seed, Purpose::dropout, layer.random_key()},
                            static_cast<std::uint32_t>(rate * 0x1p32),
                            static_cast<float>(1 / (1 - rate)),
                            rate > 0 ? program.step_number() : View(),
                            placed.owners.of(rank).begin / counts_.size,
                            first_sample / positions * length_,
                            divide_up(length_, 4)}};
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
    Index length_ = inputs.size() > 1 ? std::max(positions, layer.inputs[1].positions) : positions;
    Index queries_ = groups_ * counts_.group_heads * slots.size() * length_;
    View padded_gradient_;
    AttentionArraysOf<Value> arrays_{};
};

}  // namespace

std::unique_ptr<Op> make_attention_op(const OpSetting& setting, const Attention& spec,
                                      HeadCounts counts) {
    using Plain = AttentionOp<float, AttentionForward, AttentionBackward>;
    using Rounded = AttentionOp<Bfloat16, RoundedAttentionForward, RoundedAttentionBackward>;
    if (setting.layer.is_in_bfloat16()) return std::make_unique<Rounded>(setting, spec, counts);
    return std::make_unique<Plain>(setting, spec, counts);
}

}  // namespace ganglion
