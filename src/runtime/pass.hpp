#pragma once

// One microbatch's way through the layers of this rank's stage, forward and backward.

#include "layers/op.hpp"
#include "runtime/gradients.hpp"

namespace ganglion {

class Pass {
public:
    Pass(const Graph& graph, StepSchedule& schedule, Index microbatch);

    const Index number;

    /// Makes this the microbatch that the schedule's new tensors are for.
    void enter() const { schedule_.enter_microbatch(number); }

    /// Each of these needs the outputs, or the gradients, that come from other stages.
    void add_forward();
    void add_loss();
    /// Before the backward pass of each of `repeated`, its forward pass is made again.
    void add_backward(Gradients& gradients, std::span<const Range> repeated);

    /// A layer's output. It is set from outside if the layer is on another stage.
    TensorId& output(std::size_t layer) { return layers_[layer].output; }
    /// The gradients of a layer's output: one from each reader, the last reader's first.
    TensorIds& gradients(std::size_t layer) { return layers_[layer].gradients; }
    /// A trace shows the gradient of every layer's output, even where no parameter needs it.
    bool needs_gradient(std::optional<std::size_t> layer) const {
        return layer && (goal_.traced || graph_.layers[*layer].needs_gradient);
    }

private:
    /// What one layer's forward pass leaves for its backward pass.
    struct LayerState {
        Op* op = nullptr;
        TensorIds inputs{};
        TensorId output{};
        TensorId saved{};  ///< where the activation function's derivative is taken
        TensorIds gradients{};
        bool has_derivative = false;  ///< whether its reader has already applied that derivative
    };
    /// The latest copy of an output that a reader has gathered.
    struct Gathered {
        const Layout* reads;
        TensorId copy;
    };

    const LayerPlacement& placed(const GraphNode& layer) const {
        return schedule_.placement.layers[layer.position];
    }
    Work passes_over(TensorId tensor, Index passes) const {
        return Work::memory(schedule_[tensor].floats(), passes);
    }

    void add_forward(const GraphNode& layer, bool is_repeat);
    TensorId add_gather(std::size_t source, const Connection& connection);
    void keep_output(const GraphNode& layer);
    void copy_to_result(const GraphNode& layer, TensorId part, TensorId& whole);
    void add_backward(const GraphNode& layer);
    void add_input_gradient(const GraphNode& layer, BackwardTensors tensors);
    TensorId add_delta(const GraphNode& layer);

    const Graph& graph_;
    StepSchedule& schedule_;
    const StepGoal& goal_;
    std::vector<LayerState> layers_;
    std::map<std::size_t, Gathered> gathered_;  ///< by the layer whose output it is
};

}  // namespace ganglion
