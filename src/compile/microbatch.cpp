#include "compile/microbatch.hpp"

#include "layers/losses.hpp"
#include "program/edges.hpp"

namespace ganglion {
namespace {

ActivationFunction activation_of(const GraphNode& layer) {
    return {layer.activation, layer.options().slope};
}

/// The precision in which a layer is given an input that is `stored` in some precision.
Precision read_as(const GraphNode& layer, Precision stored) {
    return layer.rounds_factors ? layer.precision : stored;
}

}  // namespace

void Microbatch::add_forward() {
    for (const GraphNode& layer : step_.graph.layers) {
        if (step_.computes(layer.position)) add_forward(layer);
        keep_output(layer);
    }
}

void Microbatch::add_forward(const GraphNode& layer) {
    LayerState& state = layers_[layer.position];
    for (std::size_t i = 0; i < layer.inputs.size(); ++i) {
        const std::optional<std::size_t> source = layer.inputs[i].source;
        const Connection& connection = placed(layer).inputs[i];
        program_.enter(source ? Phase::forward : Phase::input, layer.position);
        state.inputs.push_back(source ? gather_output(layer, *source, connection)
                                      : load_input(layer, i));
    }
    program_.enter(Phase::forward, layer.position);
    state.op = layer.type->make_op({program_, layer, placed(layer), state.inputs});
    const ActivationFunction function = activation_of(layer);
    state.output = state.saved = program_.like_output(layer.position).named(&layer, "output");
    if (step_.goal.trains() && keeps_input(function))
        state.saved = program_.like_output(layer.position).named(&layer, "preactivation");
    state.op->forward(state.inputs[0], state.saved);
    if (layer.activation != Activation::identity)
        program_.add(ApplyActivation{function, state.saved, state.output, state.output.size()});
}

/// Reads this rank's part of the model's input.
View Microbatch::load_input(const GraphNode& layer, std::size_t which) {
    const Layout& layout = placed(layer).inputs[which].reads;
    const Range slots = program_.slots();
    const View input = program_.tensor(layout, slots.size(), read_as(layer, Precision::float32))
                           .named(&layer, "input");
    for (const Box& held : layout.boxes[step_.rank]) {
        const Box box = intersect(held, whole(layout.shape));
        if (box.empty()) continue;
        const View read =
            program_.load(InputFeed{slots, layout.shape, box, layer.inputs[which].first_feature},
                          box.size() * slots.size());
        program_.copy(read.part(Section::packed(box, slots.size(), Order::channels_first)),
                      input.box(box));
    }
    return input;
}

/// A reader that needs the same boxes as the reader before it shares that one's copy.
View Microbatch::gather_output(const GraphNode& reader, std::size_t source,
                               const Connection& connection) {
    const Precision precision = read_as(reader, output(source).precision());
    Gathered& latest = gathered_[source];
    if (latest.reads == nullptr || *latest.reads != connection.reads ||
        latest.copy.precision() != precision) {
        latest = {&connection.reads, gather_input(program_, connection, output(source), precision)};
        if (latest.copy.tensor() != output(source).tensor())
            latest.copy.named(&step_.graph.layers[source], "gathered");
    }
    return latest.copy;
}

void Microbatch::keep_output(const GraphNode& layer) {
    const StepGoal& goal = step_.goal;
    const bool is_whole = step_.microbatches() == 1;
    if ((goal.trains() && step_.saves_memory() && !goal.traced) ||
        goal.kind == StepGoal::Kind::remember ||
        goal.only_output.value_or(layer.position) != layer.position)
        return;
    TensorId& result = results_.outputs[layer.position];
    if (!step_.computes(layer.position)) {
        result = program_
                     .tensor({}, Order::samples_last,
                             program_.slots().size() * step_.positions_of(layer.position))
                     .tensor();
    } else if (is_whole) {
        result = ProgramBuilder::keep(output(layer.position));
    } else {
        copy_to_result(layer, output(layer.position), result);
    }
}

/// Copies this microbatch's values into a tensor for the replica's whole share, which is kept.
void Microbatch::copy_to_result(const GraphNode& layer, const View& part, TensorId& whole) {
    if (whole == TensorId::none)
        whole = ProgramBuilder::keep(
            program_.tensor(placed(layer).writes, step_.columns_of(layer.position)));
    const View all = program_.program.view(whole);
    for (const Box& box : part.plan().boxes) {
        Section place = all.box(box).section();
        place.offset += program_.columns().begin * place.stride[0];
        place.size[0] = program_.samples();
        program_.copy(part.box(box), all.part(place));
    }
}

View Microbatch::new_gradient(const GraphNode& layer) {
    return gradients(layer.position)
        .emplace_back(program_.like_output(layer.position).named(&layer, "output_grad"));
}

void Microbatch::add_losses() {
    for (std::size_t which = 0; which < step_.goal.losses.size(); ++which) add_loss(which);
}

void Microbatch::add_loss(std::size_t which) {
    const LossGoal& loss = step_.goal.losses[which];
    const GraphNode& layer = step_.graph.layers[step_.layer_of(loss)];
    const Connection& reader = step_.placed(loss).input();
    program_.enter_loss(loss);
    const View outputs = gather_input(program_, reader, output(layer.position));
    if (!step_.goal.trains()) {
        results_.loss_input = ProgramBuilder::keep(outputs);
        if (step_.goal.kind == StepGoal::Kind::score)
            ganglion::add_loss(program_, which, outputs, {});
        return;
    }
    if (!needs_gradient(layer.position)) return ganglion::add_loss(program_, which, outputs, {});
    const View gradient = new_gradient(layer);
    const Views terms = make_terms(program_, reader, gradient);
    ganglion::add_loss(program_, which, outputs, terms);
    add_terms(program_, reader.edge, terms, gradient);
}

void Microbatch::add_backward(Gradients& gradients, std::span<const Range> repeated) {
    const Range own = step_.layers();
    for (Index position = own.end - 1; position >= own.begin; --position) {
        const GraphNode& layer = step_.graph.layers[position];
        if (!needs_gradient(layer.position)) continue;
        while (!repeated.empty() && repeated.back().begin > position)
            repeated = repeated.first(repeated.size() - 1);
        if (!repeated.empty() && repeated.back().contains(position)) {
            program_.program.recomputations.push_back({number,
                                                       {repeated.back().begin, position + 1},
                                                       program_.program.instructions.size()});
            repeated = repeated.first(repeated.size() - 1);
        }
        program_.enter(Phase::backward, layer.position);
        const View delta = add_delta(layer);
        for (std::size_t which = layer.inputs.size(); which-- > 0;)
            add_backward(layer, {which, layers_[position].inputs[which], delta, {}});
        gradients.collect(layer, layers_[position].op->sums_over_replicas());
    }
}

void Microbatch::add_backward(const GraphNode& layer, BackwardViews views) {
    Op& op = *layers_[layer.position].op;
    const Connection& connection = placed(layer).inputs[views.which];
    View gradient;
    if (const std::optional<std::size_t> source = layer.inputs[views.which].source;
        source && needs_gradient(source)) {
        gradient = new_gradient(step_.graph.layers[*source]);
        views.terms = make_terms(program_, connection, gradient);
        op.backward(views);
    }
    if (views.which == 0 && layer.learns) {
        program_.enter(Phase::parameter_gradient, layer.position);
        op.parameter_gradients(views);
        program_.enter(Phase::backward, layer.position);
    }
    if (gradient) add_terms(program_, connection.edge, views.terms, gradient);
}

/// Adds the gradients from a layer's readers in job order, and turns their sum into the gradient
/// from before the activation function.
View Microbatch::add_delta(const GraphNode& layer) {
    const LayerState& state = layers_[layer.position];
    const View gradient = state.gradients.back();
    for (auto other = state.gradients.rbegin() + 1; other != state.gradients.rend(); ++other)
        program_.add_values(gradient, *other, gradient);
    if (step_.goal.traced)
        copy_to_result(layer, gradient, results_.output_gradients[layer.position]);
    if (layer.activation != Activation::identity)
        program_.add(
            ActivationGradient{activation_of(layer), state.saved, gradient, gradient.size()});
    return gradient;
}

}  // namespace ganglion
