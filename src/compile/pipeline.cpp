#include "compile/pipeline.hpp"

namespace ganglion {

Pipeline::Pipeline(ProgramBuilder& program) : program_(program) {
    const auto note = [&](std::size_t source, int to) {
        const int from = step_.placement.stage_of(source);
        if (from != to && to == step_.coordinates.stage) ++incoming_[{source, from}];
        if (from != to && from == step_.coordinates.stage) ++outgoing_[{source, to}];
    };
    for (const GraphNode& reader : step_.graph.layers) {
        for (const LayerInput& input : reader.inputs) {
            if (input.source) note(*input.source, step_.placement.stage_of(reader.position));
        }
    }
    // The last stage computes all of a training step's losses.
    for (const LossGoal& loss : step_.goal.losses) {
        if (step_.goal.trains()) note(step_.layer_of(loss), step_.placement.stages.ranks() - 1);
    }
}

void Pipeline::send(Turn turn, Message message, Sends& sends, Index due) {
    waiting_.try_emplace(turn, Delivery{{}, &sends, due}).first->second.messages.push_back(message);
}

void Pipeline::start_sends_before(Turn turn) {
    program_.enter(Phase::pipeline);
    while (!waiting_.empty() && waiting_.begin()->first < turn) {
        Delivery next = std::move(waiting_.extract(waiting_.begin()).mapped());
        next.sends->emplace(next.due,
                            program_.start(Peers::pipeline, std::move(next.messages), {}));
    }
}

/// Comes before a pass of that `length`. It also starts the sends whose turn comes during the pass.
void Pipeline::receive(Turn turn, Index length, std::vector<Message> messages) {
    start_sends_before(turn);
    std::optional<FinishMessages> arrival;
    if (!messages.empty()) arrival = program_.start(Peers::pipeline, {}, std::move(messages));
    start_sends_before({turn.first + length, 0});
    if (arrival) program_.add(std::move(*arrival));
}

void Pipeline::finish_due(Sends& sends, Index microbatch) {
    for (; !sends.empty() && sends.begin()->first <= microbatch; sends.erase(sends.begin()))
        program_.add(sends.begin()->second);
}

void Pipeline::receive_inputs(Microbatch& microbatch) {
    std::vector<Message> messages;
    for (const auto& [crossing, readers] : incoming_) {
        const auto [layer, stage] = crossing;
        messages.push_back({stage, microbatch.output(layer) = tensor_for(layer, "output")});
    }
    receive(forward_turn(step_.coordinates.stage, microbatch.number), 1, std::move(messages));
    finish_due(gradients_, microbatch.number);
}

void Pipeline::send_outputs(Microbatch& microbatch) {
    for (const auto& [crossing, readers] : outgoing_) {
        const auto [layer, stage] = crossing;
        send(forward_turn(stage, microbatch.number), {stage, microbatch.output(layer)}, outputs_,
             microbatch.number);
    }
}

// Both of these go through the crossings in reverse, so that the last reader's gradient comes
// first.

void Pipeline::receive_gradients(Microbatch& microbatch) {
    std::vector<Message> messages;
    for (auto crossing = outgoing_.rbegin(); crossing != outgoing_.rend(); ++crossing) {
        const auto [layer, stage] = crossing->first;
        for (Index reader = 0; reader < crossing->second && microbatch.needs_gradient(layer);
             ++reader)
            messages.push_back({stage, microbatch.gradients(layer).emplace_back(
                                           tensor_for(layer, "output_grad"))});
    }
    receive(backward_turn(step_.coordinates.stage, microbatch.number), 2, std::move(messages));
    finish_due(outputs_, microbatch.number);
}

void Pipeline::send_gradients(Microbatch& microbatch) {
    for (auto crossing = incoming_.rbegin(); crossing != incoming_.rend(); ++crossing) {
        const auto [layer, stage] = crossing->first;
        for (const View& gradient : microbatch.gradients(layer)) {
            send(backward_turn(stage, microbatch.number), {stage, gradient}, gradients_,
                 microbatch.number + step_.placement.passes_in_flight(stage));
        }
    }
}

void Pipeline::share_final_output(Microbatch& microbatch) {
    const std::size_t last = step_.output_layer();
    const int source = step_.placement.stage_of(last);
    const Index afterwards = step_.placement.stages.ranks();
    if (!step_.computes(last)) {
        return receive({afterwards, step_.coordinates.stage}, 0,
                       {Message{source, microbatch.output(last) = tensor_for(last, "output")}});
    }
    for (int stage = 0; stage < step_.placement.stages.ranks(); ++stage) {
        if (stage != source)
            send({afterwards, stage}, {stage, microbatch.output(last)}, outputs_,
                 microbatch.number);
    }
}

void Pipeline::finish() {
    start_sends_before({std::numeric_limits<Index>::max(), 0});
    finish_due(outputs_, std::numeric_limits<Index>::max());
    finish_due(gradients_, std::numeric_limits<Index>::max());
}

}  // namespace ganglion
