#include "runtime/pipeline.hpp"

namespace ganglion {

Pipeline::Pipeline(const Graph& graph, StepSchedule& schedule)
    : graph_(graph), schedule_(schedule) {
    for (const GraphNode& reader : graph.layers) {
        for (const LayerInput& input : reader.inputs) {
            if (!input.source) continue;
            const int from = schedule.placement.stage_of(*input.source);
            const int to = schedule.placement.stage_of(reader.position);
            if (from != to && to == schedule.seat.stage) ++incoming_[{*input.source, from}];
            if (from != to && from == schedule.seat.stage) ++outgoing_[{*input.source, to}];
        }
    }
}

void Pipeline::send(std::vector<Message> messages, Sends& sends, Index due) {
    if (messages.empty()) return;
    schedule_.enter(Phase::pipeline);
    sends.emplace_back(due, schedule_.start_messages(Peers::pipeline, std::move(messages), {}));
}

void Pipeline::receive(std::vector<Message> messages) {
    if (messages.empty()) return;
    schedule_.enter(Phase::pipeline);
    schedule_.finish_messages(Peers::pipeline,
                              schedule_.start_messages(Peers::pipeline, {}, std::move(messages)));
}

void Pipeline::finish_due(Sends& sends, Index microbatch) {
    schedule_.enter(Phase::pipeline);
    for (; !sends.empty() && sends.front().first <= microbatch; sends.pop_front())
        schedule_.finish_messages(Peers::pipeline, sends.front().second);
}

void Pipeline::receive_inputs(Pass& pass) {
    std::vector<Message> messages;
    for (const auto& [crossing, readers] : incoming_) {
        const auto [layer, stage] = crossing;
        messages.push_back(schedule_.message(stage, pass.output(layer) = tensor_for(layer)));
    }
    receive(std::move(messages));
    finish_due(gradients_, pass.number);
}

void Pipeline::send_outputs(Pass& pass) {
    std::vector<Message> messages;
    for (const auto& [crossing, readers] : outgoing_)
        messages.push_back(schedule_.message(crossing.second, pass.output(crossing.first)));
    send(std::move(messages), outputs_, pass.number);
}

// Both of these go through the crossings in reverse, so that the last reader's gradient comes
// first.

void Pipeline::receive_gradients(Pass& pass) {
    std::vector<Message> messages;
    for (auto crossing = outgoing_.rbegin(); crossing != outgoing_.rend(); ++crossing) {
        const auto [layer, stage] = crossing->first;
        for (Index reader = 0; reader < crossing->second && pass.needs_gradient(layer); ++reader)
            messages.push_back(
                schedule_.message(stage, pass.gradients(layer).emplace_back(tensor_for(layer))));
    }
    receive(std::move(messages));
    finish_due(outputs_, pass.number);
}

void Pipeline::send_gradients(Pass& pass) {
    std::vector<Message> messages;
    int earliest = schedule_.seat.stage;
    for (auto crossing = incoming_.rbegin(); crossing != incoming_.rend(); ++crossing) {
        const auto [layer, stage] = crossing->first;
        earliest = std::min(earliest, stage);
        for (const TensorId gradient : pass.gradients(layer))
            messages.push_back(schedule_.message(stage, gradient));
    }
    send(std::move(messages), gradients_,
         pass.number + schedule_.placement.passes_in_flight(earliest));
}

void Pipeline::share_final_output(Pass& pass) {
    const std::size_t last = graph_.layers.size() - 1;
    const int source = schedule_.placement.stage_of(last);
    if (!schedule_.computes(last))
        return receive({schedule_.message(source, pass.output(last) = tensor_for(last))});
    std::vector<Message> messages;
    messages.reserve(source);
    for (int stage = 0; stage < source; ++stage)
        messages.push_back(schedule_.message(stage, pass.output(last)));
    send(std::move(messages), outputs_, pass.number);
}

void Pipeline::finish() {
    finish_due(outputs_, std::numeric_limits<Index>::max());
    finish_due(gradients_, std::numeric_limits<Index>::max());
}

}  // namespace ganglion
