#include "runtime/gradients.hpp"

#include "partition/tree.hpp"
#include "runtime/clipping.hpp"

namespace ganglion {

Gradients::Gradients(StepSchedule& schedule)
    : schedule_(schedule),
      shards_(schedule),
      states_(schedule.parameters.size()),
      defers_updates_(schedule.goal.clip_norm || schedule.goal.traced ||
                      schedule.placement.pipelined()) {}

void Gradients::collect(const GraphNode& layer, const Op& op, Index microbatch) {
    if (layer.tied_to) {
        const ParameterLayout& weight = schedule_.parameters_of(*layer.tied_to)[0];
        if (weight.trained() && has_two_totals(weight))
            accumulate(weight, states_[weight.index].tied, microbatch, false);
    }
    for (const ParameterLayout& parameter : schedule_.parameters_of(layer.position)) {
        if (!parameter.trained()) continue;
        State& state = states_[parameter.index];
        state.is_updated = op.fuses_update && schedule_.updates_in_passing();
        if (!state.is_updated) accumulate(parameter, state.own, microbatch, op.sums_over_replicas);
    }
    // A stage that waited for its counterparts here would hold up the stages before it.
    if (!schedule_.placement.pipelined()) shards_.advance();
}

void Gradients::accumulate(const ParameterLayout& parameter, Use& use, Index microbatch,
                           bool is_total) {
    TensorId sum = schedule_.take_gradient(parameter);
    const auto absorb = [&](int /*level*/) {
        const TensorId earlier = use.subtrees.back();
        use.subtrees.pop_back();
        schedule_.add_tensors(earlier, sum, earlier);
        sum = earlier;
    };
    if (microbatch + 1 < schedule_.microbatches()) {
        absorb_completed(microbatch, absorb);
        return use.subtrees.push_back(sum);
    }
    absorb_remaining(microbatch, absorb);
    const auto take_total = [this, &parameter, &use](TensorId shard) {
        use.total = shard;
        if (defers_updates_ || has_two_totals(parameter)) return;
        shards_.update(parameter, shard);
        states_[parameter.index].is_updated = true;
    };
    if (is_total) return take_total(shards_.shard_of(parameter, sum));
    shards_.sum(parameter, sum, take_total);
}

/// If the two uses are on different stages, both hold the weight, and both make the same update.
void Gradients::join_uses(const ParameterLayout& parameter) {
    State& state = states_[parameter.index];
    schedule_.enter(Phase::totals, parameter.layer->position);
    if (state.own.total == TensorId::none || state.tied.total == TensorId::none) {
        const bool embeds = schedule_.computes(parameter.layer->position);
        const int peer = schedule_.placement.stage_of(embeds ? parameter.tied_layer.value()
                                                             : parameter.layer->position);
        const TensorId held = embeds ? state.own.total : state.tied.total;
        const TensorId other = (embeds ? state.tied.total : state.own.total) =
            schedule_.scratch(parameter.shard_floats);
        schedule_.finish_messages(
            Peers::pipeline,
            schedule_.start_messages(Peers::pipeline, {schedule_.message(peer, held)},
                                     {schedule_.message(peer, other)}));
    }
    schedule_.add_tensors(state.own.total, state.tied.total, state.own.total);
}

void Gradients::finish() {
    shards_.finish();
    TensorIds totals;
    for (const ParameterLayout& parameter : schedule_.parameters) {
        const State& state = states_[parameter.index];
        const bool is_here =
            state.own.total != TensorId::none || state.tied.total != TensorId::none;
        if (is_here && has_two_totals(parameter)) join_uses(parameter);
        totals.push_back(state.is_updated ? TensorId::none : state.own.total);
        if (schedule_.goal.traced)
            schedule_.keep(schedule_.results.parameter_gradients[parameter.index] = totals.back());
    }
    schedule_.enter(Phase::update);
    if (schedule_.goal.clip_norm) add_clipping(schedule_, totals, *schedule_.goal.clip_norm);
    for (const ParameterLayout& parameter : schedule_.parameters) {
        if (totals[parameter.index] != TensorId::none)
            shards_.update(parameter, totals[parameter.index]);
    }
    shards_.finish();
}

}  // namespace ganglion
