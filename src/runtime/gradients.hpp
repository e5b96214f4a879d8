#pragma once

// What becomes of the parameters' gradients: their sums over the microbatches and the replicas, and
// then the update.

#include "layers/op.hpp"
#include "schedule/shards.hpp"

namespace ganglion {

class Gradients {
public:
    explicit Gradients(StepSchedule& schedule);

    /// Takes the gradients that a layer's backward pass has left. Those of the last microbatch
    /// start on their way round the replicas, and each is applied when its sum is done, if it can
    /// be.
    void collect(const GraphNode& layer, const Op& op, Index microbatch);
    /// Adds the rest of the sums and of the update.
    void finish();

private:
    /// One layer's use of a parameter. A tied weight has two, and each one's sum over the batch is
    /// finished before the two are added.
    struct Use {
        TensorIds subtrees;               ///< of the tree over the microbatches so far
        TensorId total = TensorId::none;  ///< this rank's shard of the whole batch's gradient
    };
    struct State {
        Use own;
        Use tied;
        bool is_updated = false;
    };

    void accumulate(const ParameterLayout& parameter, Use& use, Index microbatch, bool is_total);
    void join_uses(const ParameterLayout& parameter);
    /// Whether a tied weight's two uses are summed apart. If one pass covers the whole batch, the
    /// embedding instead adds its gradient straight to the one that the tied layer has left.
    bool has_two_totals(const ParameterLayout& parameter) const {
        return parameter.tied_layer && !schedule_.has_whole_batch();
    }

    StepSchedule& schedule_;
    Shards shards_;
    std::vector<State> states_;  ///< of each parameter
    /// An update may have to wait for the norm of all gradients, for a trace to be written, or for
    /// the last stage to find that the loss is finite.
    bool defers_updates_;
};

}  // namespace ganglion
