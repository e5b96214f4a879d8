#include "compile/gradients.hpp"

#include "compile/clipping.hpp"
#include "compile/shards.hpp"
#include "partition/tree.hpp"

namespace ganglion {

void Gradients::collect(const GraphNode& layer, bool are_totals) {
    if (layer.weights.tied_to) {
        const ParameterLayout& weight = step_.parameters_of(*layer.weights.tied_to)[0];
        program_.enter(Phase::backward, layer.position);
        if (weight.trained() && has_two_totals(weight))
            accumulate(weight, states_[weight.index].tied, false);
    }
    for (const ParameterLayout& parameter : step_.parameters_of(layer.position)) {
        program_.enter(Phase::backward, layer.position);
        if (parameter.trained()) accumulate(parameter, states_[parameter.index].own, are_totals);
    }
}

void Gradients::accumulate(const ParameterLayout& parameter, Sum& sum, bool is_total) {
    View gradient = program_.take_gradient(parameter);
    const auto absorb = [&](int /*level*/) {
        const View earlier = sum.subtrees.back();
        sum.subtrees.pop_back();
        program_.add_values(earlier, gradient, earlier);
        gradient = earlier;
    };
    const Index microbatch = program_.origin.microbatch;
    if (microbatch + 1 < step_.microbatches()) {
        absorb_completed(microbatch, absorb);
        return sum.subtrees.push_back(gradient);
    }
    absorb_remaining(microbatch, absorb);
    const bool updates_now = !defers_updates_ && !has_two_totals(parameter);
    const View shard = is_total ? shard_of(program_, parameter, gradient)
                                : sum_into_shard(program_, parameter, gradient, updates_now);
    if (is_total && updates_now) update_from_shard(program_, parameter, shard);
    if (!updates_now) sum.total = shard;
}

/// If the two uses are on different stages, both hold the weight, and both make the same update.
void Gradients::join_uses(const ParameterLayout& parameter) {
    auto& [own, tied] = states_[parameter.index];
    program_.enter(Phase::totals, parameter.layer->position);
    if (!own.total || !tied.total) {
        const bool embeds = step_.computes(parameter.layer->position);
        const int peer = step_.placement.stage_of(embeds ? parameter.tied_layer.value()
                                                         : parameter.layer->position);
        const View held = embeds ? own.total : tied.total;
        const View other = (embeds ? tied.total : own.total) =
            program_.scratch(parameter.shard_floats);
        program_.add(program_.start(Peers::pipeline, {{peer, held}}, {{peer, other}}));
    }
    program_.add_values(own.total, tied.total, own.total);
}

void Gradients::finish() {
    program_.add(JoinStrands{});
    Views totals;
    for (const ParameterLayout& parameter : step_.parameters) {
        const auto& [own, tied] = states_[parameter.index];
        if ((own.total || tied.total) && has_two_totals(parameter)) join_uses(parameter);
        totals.push_back(own.total);
        if (step_.goal.traced && own.total)
            program_.program.results.parameter_gradients[parameter.index] =
                ProgramBuilder::keep(own.total);
    }
    program_.enter(Phase::totals);
    if (step_.goal.clip_norm) add_clipping(program_, totals, *step_.goal.clip_norm);
    for (const ParameterLayout& parameter : step_.parameters) {
        if (totals[parameter.index])
            update_from_shard(program_, parameter, totals[parameter.index]);
    }
}

}  // namespace ganglion
