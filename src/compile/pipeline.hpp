#pragma once

// The messages between stages. An output goes straight from the stage that makes it to each stage
// that reads it, to the rank that has the same place there, and each reader's gradient comes back.

#include <deque>

#include "compile/microbatch.hpp"

namespace ganglion {

/// A stage waits for what it receives at once. It waits for what it sends only when the order of
/// the microbatches shows that the other stage has taken it, so that sending never holds it up.
class Pipeline {
public:
    explicit Pipeline(ProgramBuilder& program);

    void receive_inputs(Microbatch& microbatch);
    void send_outputs(Microbatch& microbatch);
    void receive_gradients(Microbatch& microbatch);
    void send_gradients(Microbatch& microbatch);
    /// Gives every stage the last layer's output.
    void share_final_output(Microbatch& microbatch);
    /// Waits for all that has been sent.
    void finish();

private:
    /// For each layer whose output crosses to or from another stage, and that stage: how many
    /// readers the output has on the later of the two stages.
    using Crossings = std::map<std::pair<std::size_t, int>, Index>;

    /// Messages that are under way, each with the microbatch before which they are done.
    using Sends = std::deque<std::pair<Index, FinishMessages>>;

    View tensor_for(std::size_t layer, const char* role) {
        return program_
            .tensor(step_.placement.layers[layer].writes, step_.graph.layers[layer].storage)
            .named(&step_.graph.layers[layer], role);
    }
    void send(std::vector<Message> messages, Sends& sends, Index due);
    void receive(std::vector<Message> messages);
    void finish_due(Sends& sends, Index microbatch);

    ProgramBuilder& program_;
    const StepSetting& step_ = program_.step;
    Crossings incoming_;
    Crossings outgoing_;
    Sends outputs_;
    Sends gradients_;
};

}  // namespace ganglion
