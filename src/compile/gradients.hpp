#pragma once

// What becomes of the parameters' gradients: their sums over the microbatches and the replicas, and
// then the update.

#include "program/builder.hpp"

namespace ganglion {

class Gradients {
public:
    explicit Gradients(ProgramBuilder& program) : program_(program) {}

    /// Takes the gradients that a layer's backward pass has left. Those of the last microbatch are
    /// summed over the replicas, unless they `are_totals`, and are applied at once if they can be.
    void collect(const GraphNode& layer, bool are_totals);
    /// Adds the rest of the sums and of the update.
    void finish();

private:
    /// The gradient from one layer's use of a parameter. A tied weight has two, and each one's sum
    /// over the batch is finished before the two are added.
    struct Sum {
        Views subtrees;  ///< of the tree over the microbatches so far
        View total;      ///< this rank's shard of the whole batch's gradient, until it is applied
    };
    struct State {
        Sum own;
        Sum tied;
    };

    void accumulate(const ParameterLayout& parameter, Sum& sum, bool is_total);
    void join_uses(const ParameterLayout& parameter);
    /// Whether a tied weight's two uses are summed apart. If one pass covers the whole batch, the
    /// embedding instead adds its gradient straight to the one that the tied layer has left.
    bool has_two_totals(const ParameterLayout& parameter) const {
        return parameter.tied_layer && !step_.has_whole_batch();
    }

    ProgramBuilder& program_;
    const StepSetting& step_ = program_.step;
    std::vector<State> states_{step_.parameters.size()};  ///< of each parameter
    /// An update may have to wait for the norm of all gradients, for a trace to be written, or for
    /// the last stage to find that the loss is finite.
    bool defers_updates_ = step_.goal.clip_norm || step_.goal.traced || step_.placement.pipelined();
};

}  // namespace ganglion
