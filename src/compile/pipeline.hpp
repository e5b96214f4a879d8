#pragma once

// The messages between stages. An output goes straight from the stage that makes it to each stage
// that reads it, to the rank that has the same place there, and each reader's gradient comes back.

#include <map>

#include "compile/microbatch.hpp"

namespace ganglion {

/// A stage waits for what it receives at once. It waits for what it sends only when the order of
/// the microbatches shows that the other stage has taken it, so that sending never holds it up.
///
/// All stages start their messages in one order, as Carrier requires: that of the passes which
/// receive them, in a timetable where a backward pass takes twice as long as a forward pass.
class Pipeline {
public:
    explicit Pipeline(ProgramBuilder& program);

    void receive_inputs(Microbatch& microbatch);
    void send_outputs(Microbatch& microbatch);
    void receive_gradients(Microbatch& microbatch);
    void send_gradients(Microbatch& microbatch);
    /// Gives every stage the goal's output.
    void share_final_output(Microbatch& microbatch);
    /// Waits for all that has been sent.
    void finish();

private:
    /// For each layer whose output crosses to or from another stage, and that stage: how many
    /// readers the output has on the later of the two stages.
    using Crossings = std::map<std::pair<std::size_t, int>, Index>;

    /// When a stage starts a pass in the timetable, and that stage.
    using Turn = std::pair<Index, int>;

    /// Messages that are under way, by the microbatch before which they are done.
    using Sends = std::multimap<Index, FinishMessages>;

    /// Messages to one pass of another stage, which wait for their turn.
    struct Delivery {
        std::vector<Message> messages;
        Sends* sends;
        Index due;
    };

    static Turn forward_turn(int stage, Index microbatch) {
        return {3 * microbatch + stage, stage};
    }
    Turn backward_turn(int stage, Index microbatch) const {
        return {3 * (microbatch + step_.placement.stages.ranks()) - Index{2} * (stage + 1), stage};
    }

    View tensor_for(std::size_t layer, const char* role) {
        return program_.like_output(layer).named(&step_.graph.layers[layer], role);
    }
    void send(Turn turn, Message message, Sends& sends, Index due);
    void start_sends_before(Turn turn);
    void receive(Turn turn, Index length, std::vector<Message> messages);
    void finish_due(Sends& sends, Index microbatch);

    ProgramBuilder& program_;
    const StepSetting& step_ = program_.step;
    Crossings incoming_;
    Crossings outgoing_;
    std::map<Turn, Delivery> waiting_;
    Sends outputs_;
    Sends gradients_;
};

}  // namespace ganglion
