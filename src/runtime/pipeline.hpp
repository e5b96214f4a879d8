#pragma once

// The messages between stages. An output goes straight from the stage that makes it to each stage
// that reads it, to the rank that has the same place there, and each reader's gradient comes back.

#include <deque>

#include "runtime/pass.hpp"

namespace ganglion {

/// A stage waits for what it receives at once. It waits for what it sends only when the order of
/// the passes shows that the other stage has taken it, so that sending never holds it up.
class Pipeline {
public:
    Pipeline(const Graph& graph, StepSchedule& schedule);

    void receive_inputs(Pass& pass);
    void send_outputs(Pass& pass);
    void receive_gradients(Pass& pass);
    void send_gradients(Pass& pass);
    /// Gives every stage the last layer's output.
    void share_final_output(Pass& pass);
    /// Waits for all that has been sent.
    void finish();

private:
    /// For each layer whose output crosses to or from another stage, and that stage: how many
    /// readers the output has on the later of the two stages.
    using Crossings = std::map<std::pair<std::size_t, int>, Index>;

    /// Batches of messages that are under way, each with the microbatch before which it is done.
    using Sends = std::deque<std::pair<Index, std::size_t>>;

    TensorId tensor_for(std::size_t layer) {
        return schedule_.tensor(schedule_.placement.layers[layer].writes);
    }
    void send(std::vector<Message> messages, Sends& sends, Index due);
    void receive(std::vector<Message> messages);
    void finish_due(Sends& sends, Index microbatch);

    const Graph& graph_;
    StepSchedule& schedule_;
    Crossings incoming_;
    Crossings outgoing_;
    Sends outputs_;
    Sends gradients_;
};

}  // namespace ganglion
