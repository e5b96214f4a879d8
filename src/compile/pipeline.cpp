#include "compile/pipeline.hpp"

namespace ganglion {

Pipeline::Pipeline(ProgramBuilder& program) : program_(program) {
    for (const GraphNode& reader : step_.graph.layers) {
        for (const LayerInput& input : reader.inputs) {
            if (!input.source) continue;
            const int from = step_.placement.stage_of(*input.source);
            const int to = step_.placement.stage_of(reader.position);
            if (from != to && to == step_.coordinates.stage) ++incoming_[{*input.source, from}];
            if (from != to && from == step_.coordinates.stage) ++outgoing_[{*input.source, to}];
        }
    }
}

void Pipeline::send(std::vector<Message> messages, Sends& sends, Index due) {
    if (messages.empty()) return;
    program_.enter(Phase::pipeline);
    sends.emplace_back(due, program_.start(Peers::pipeline, std::move(messages), {}));
}

void Pipeline::receive(std::vector<Message> messages) {
    if (messages.empty()) return;
    program_.enter(Phase::pipeline);
    program_.add(program_.start(Peers::pipeline, {}, std::move(messages)));
}

void Pipeline::finish_due(Sends& sends, Index microbatch) {
    program_.enter(Phase::pipeline);
    for (; !sends.empty() && sends.front().first <= microbatch; sends.pop_front())
        program_.add(sends.front().second);
}

void Pipeline::receive_inputs(Microbatch& microbatch) {
    std::vector<Message> messages;
    for (const auto& [crossing, readers] : incoming_) {
        const auto [layer, stage] = crossing;
        messages.push_back({stage, microbatch.output(layer) = tensor_for(layer, "output")});
    }
    receive(std::move(messages));
    finish_due(gradients_, microbatch.number);
}

void Pipeline::send_outputs(Microbatch& microbatch) {
    std::vector<Message> messages;
    for (const auto& [crossing, readers] : outgoing_)
        messages.push_back({crossing.second, microbatch.output(crossing.first)});
    send(std::move(messages), outputs_, microbatch.number);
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
    receive(std::move(messages));
    finish_due(outputs_, microbatch.number);
}

void Pipeline::send_gradients(Microbatch& microbatch) {
    std::vector<Message> messages;
    int earliest = step_.coordinates.stage;
    for (auto crossing = incoming_.rbegin(); crossing != incoming_.rend(); ++crossing) {
        const auto [layer, stage] = crossing->first;
        earliest = std::min(earliest, stage);
        for (const View& gradient : microbatch.gradients(layer))
            messages.push_back({stage, gradient});
    }
    send(std::move(messages), gradients_,
         microbatch.number + step_.placement.passes_in_flight(earliest));
}

void Pipeline::share_final_output(Microbatch& microbatch) {
    const std::size_t last = step_.graph.layers.size() - 1;
    const int source = step_.placement.stage_of(last);
    if (!step_.computes(last))
        return receive({Message{source, microbatch.output(last) = tensor_for(last, "output")}});
    std::vector<Message> messages;
    messages.reserve(source);
    for (int stage = 0; stage < source; ++stage)
        messages.push_back({stage, microbatch.output(last)});
    send(std::move(messages), outputs_, microbatch.number);
}

void Pipeline::finish() {
    finish_due(outputs_, std::numeric_limits<Index>::max());
    finish_due(gradients_, std::numeric_limits<Index>::max());
}

}  // namespace ganglion
