#include "runtime/pass.hpp"

#include "backend/activation.hpp"
#include "layers/losses.hpp"
#include "runtime/feed.hpp"
#include "runtime/scheduler.hpp"
#include "schedule/edges.hpp"

namespace ganglion {

Pass::Pass(const Graph& graph, StepSchedule& schedule, Index microbatch)
    : number(microbatch),
      graph_(graph),
      schedule_(schedule),
      goal_(schedule.goal),
      layers_(graph.layers.size()) {}

void Pass::add_forward() {
    for (const GraphNode& layer : graph_.layers) {
        if (schedule_.computes(layer.position)) add_forward(layer, false);
        keep_output(layer);
    }
}

void Pass::add_forward(const GraphNode& layer, bool is_repeat) {
    LayerState& state = layers_[layer.position];
    const Phase phase = is_repeat ? Phase::backward : Phase::forward;
    state.inputs.clear();
    for (std::size_t i = 0; i < layer.inputs.size(); ++i) {
        const std::optional<std::size_t> source = layer.inputs[i].source;
        const Connection& connection = placed(layer).inputs[i];
        schedule_.enter(source ? phase : Phase::forward,
                        source ? std::optional(layer.position) : std::nullopt);
        state.inputs.push_back(source ? add_gather(*source, connection)
                                      : add_feed(schedule_, connection.reads));
    }
    schedule_.enter(phase, layer.position);
    const std::shared_ptr op = layer.type->make_op(
        {schedule_, layer, placed(layer), schedule_.parameters_of(layer.position), state.inputs,
         needs_gradient(layer.source()), schedule_.slots(), is_repeat});
    schedule_.own(op);
    state.op = op.get();

    const ActivationFunction function = activation_of(layer);
    state.output = state.saved = schedule_.tensor(placed(layer).writes);
    if (goal_.trains() && needs_input(function))
        state.saved = schedule_.tensor(placed(layer).writes);
    op->forward(state.inputs[0], state.saved);
    if (layer.activation == Activation::identity || op->fuses_activation) return;
    const auto activate = [function, from = state.saved, to = state.output](Frame& frame) {
        frame.backend.activate(function, frame.data(from), frame.data(to), frame[to].size());
    };
    schedule_.compute(passes_over(state.output, 2), {state.saved, state.output}, activate);
}

/// A reader that needs the same boxes as the reader before it shares that one's copy.
TensorId Pass::add_gather(std::size_t source, const Connection& connection) {
    Gathered& latest = gathered_[source];
    if (latest.reads == nullptr || *latest.reads != connection.reads)
        latest = {&connection.reads, gather_input(schedule_, connection, output(source))};
    return latest.copy;
}

void Pass::keep_output(const GraphNode& layer) {
    const bool is_one_pass = schedule_.microbatches() == 1;
    const bool saves_memory = goal_.trains() && (!is_one_pass || schedule_.placement.recompute);
    if ((saves_memory && !goal_.traced) ||
        goal_.only_output.value_or(layer.position) != layer.position)
        return;
    TensorId& result = schedule_.results.outputs[layer.position];
    if (!schedule_.computes(layer.position)) {
        result = schedule_.tensor({}, Order::samples_last, schedule_.samples());
    } else if (is_one_pass) {
        schedule_.keep(result = output(layer.position));
    } else {
        copy_to_result(layer, output(layer.position), result);
    }
}

/// Copies this microbatch's values into a tensor for the replica's whole share, which is kept.
void Pass::copy_to_result(const GraphNode& layer, TensorId part, TensorId& whole) {
    if (whole == TensorId::none) {
        whole = schedule_.tensor(placed(layer).writes, goal_.share.samples() * schedule_.positions);
        schedule_.keep(whole);
    }
    const Index first = schedule_.slots().begin * schedule_.positions;
    schedule_.compute(passes_over(part, 2), {part, whole}, [=](Frame& frame) {
        for (const Box& box : frame[part].boxes()) {
            const View from = frame[part].view(box);
            const View all = frame[whole].view(box);
            frame.backend.copy(from, {all.data + first * all.stride[0], from.size, all.stride});
        }
    });
}

void Pass::add_loss() {
    const Connection& reader = schedule_.loss().input();
    LayerState& last = layers_.back();
    schedule_.enter(Phase::loss);
    const TensorId outputs = gather_input(schedule_, reader, last.output);
    if (!goal_.trains()) schedule_.keep(schedule_.results.loss_input = outputs);
    if (goal_.kind == StepGoal::Kind::predict) return;
    const std::shared_ptr loss =
        make_loss_op(schedule_, loss_tree_shape(graph_, schedule_.placement));
    schedule_.own(loss);
    loss->forward(outputs);
    if (!goal_.trains()) return;
    const TensorId gradient = schedule_.tensor(placed(graph_.layers.back()).writes);
    const TensorIds terms = make_terms(schedule_, reader, gradient);
    for (const TensorId term : terms) loss->backward(outputs, term);
    add_terms(schedule_, reader.edge, terms, gradient);
    last.gradients.push_back(gradient);
}

void Pass::add_backward(Gradients& gradients, std::span<const Range> repeated) {
    const Range own = schedule_.layers();
    for (Index position = own.end - 1; position >= own.begin; --position) {
        const GraphNode& layer = graph_.layers[position];
        if (!needs_gradient(layer.position)) continue;
        while (!repeated.empty() && repeated.back().begin > position)
            repeated = repeated.first(repeated.size() - 1);
        if (!repeated.empty() && repeated.back().contains(position)) {
            gathered_.clear();
            for (Index again = repeated.back().begin; again <= position; ++again)
                add_forward(graph_.layers[again], true);
            repeated = repeated.first(repeated.size() - 1);
        }
        add_backward(layer);
        gradients.collect(layer, *layers_[position].op, number);
    }
}

void Pass::add_backward(const GraphNode& layer) {
    schedule_.enter(Phase::backward, layer.position);
    const TensorId delta = add_delta(layer);
    for (std::size_t which = layer.inputs.size(); which-- > 0;)
        add_input_gradient(layer, {which, layers_[layer.position].inputs[which], delta, {}});
}

void Pass::add_input_gradient(const GraphNode& layer, BackwardTensors tensors) {
    Op& op = *layers_[layer.position].op;
    const auto finish = [&] {
        if (tensors.which == 0 && layer.learns) op.finish_backward(tensors);
    };
    const std::optional<std::size_t> position = layer.inputs[tensors.which].source;
    if (!position || !needs_gradient(position)) {
        if (layer.learns) op.backward(tensors);
        return finish();
    }
    const GraphNode& source_layer = graph_.layers[*position];
    LayerState& source = layers_[*position];
    const Connection& connection = placed(layer).inputs[tensors.which];
    const TensorId gradient = schedule_.tensor(placed(source_layer).writes);
    source.gradients.push_back(gradient);
    tensors.terms = make_terms(schedule_, connection, gradient);
    // A trace shows the gradient from before the derivative, so a traced step cannot fuse it.
    source.has_derivative = op.fuses_derivative && !goal_.traced && source_layer.readers == 1 &&
                            schedule_.computes(*position) &&
                            !needs_input(activation_of(source_layer)) &&
                            tensors.terms == TensorIds{gradient};
    if (source.has_derivative) {
        tensors.fused_derivative = source_layer.activation;
        tensors.saved = source.saved;
    }
    op.backward(tensors);
    add_terms(schedule_, connection.edge, tensors.terms, gradient, finish);
}

/// Adds the gradients from a layer's readers in job order, and turns their sum into the gradient
/// from before the activation function.
TensorId Pass::add_delta(const GraphNode& layer) {
    const LayerState& state = layers_[layer.position];
    const TensorId gradient = state.gradients.back();
    for (auto other = state.gradients.rbegin() + 1; other != state.gradients.rend(); ++other)
        schedule_.add_tensors(gradient, *other, gradient);
    if (goal_.traced)
        copy_to_result(layer, gradient, schedule_.results.output_gradients[layer.position]);
    if (layer.activation == Activation::identity || state.has_derivative) return gradient;
    schedule_.compute(
        passes_over(gradient, 3), {gradient, state.saved},
        [gradient, function = activation_of(layer), saved = state.saved](Frame& frame) {
            frame.backend.activate_backward(function, frame.data(saved), frame.data(gradient),
                                            frame[gradient].size());
        });
    return gradient;
}

}  // namespace ganglion
