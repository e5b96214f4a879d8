#pragma once

// One microbatch's way through the layers of this rank's stage, forward and backward.

#include "compile/gradients.hpp"
#include "layers/op.hpp"

namespace ganglion {

/// The builder's origin must name this microbatch during each call.
class Microbatch {
public:
    explicit Microbatch(ProgramBuilder& program)
        : number(program.origin.microbatch), program_(program) {}

    const Index number;

    /// Each of these needs the outputs, or the gradients, that come from other stages.
    void add_forward();
    void add_losses();
    /// Before the backward pass of each of `repeated`, it asks for the forward pass to be made
    /// again.
    void add_backward(Gradients& gradients, std::span<const Range> repeated);

    /// A layer's output. It is set from outside if the layer is on another stage.
    View& output(std::size_t layer) { return layers_[layer].output; }
    /// The gradients of a layer's output: one from each reader, the last reader's first.
    Views& gradients(std::size_t layer) { return layers_[layer].gradients; }
    /// A trace shows the gradient of every layer's output, even where no parameter needs it.
    bool needs_gradient(std::optional<std::size_t> layer) const {
        return layer && (step_.goal.traced || step_.graph.layers[*layer].needs_gradient);
    }

private:
    /// What one layer's forward pass leaves for its backward pass.
    struct LayerState {
        std::unique_ptr<Op> op;
        Views inputs;
        View output;
        View saved;  ///< where the activation function's derivative is taken
        Views gradients;
    };
    /// The latest copy of an output that a reader has gathered.
    struct Gathered {
        const Layout* reads = nullptr;
        View copy;
    };

    const LayerPlacement& placed(const GraphNode& layer) const {
        return step_.placement.layers[layer.position];
    }
    View new_gradient(const GraphNode& layer);

    void add_forward(const GraphNode& layer);
    View load_input(const GraphNode& layer, std::size_t which);
    void add_loss(std::size_t which);
    View gather_output(const GraphNode& reader, std::size_t source, const Connection& connection);
    void keep_output(const GraphNode& layer);
    void copy_to_result(const GraphNode& layer, const View& part, TensorId& whole);
    void add_backward(const GraphNode& layer, BackwardViews views);
    View add_delta(const GraphNode& layer);

    ProgramBuilder& program_;
    const StepSetting& step_ = program_.step;
    StepResults& results_ = program_.program.results;
    std::vector<LayerState> layers_{step_.graph.layers.size()};
    std::map<std::size_t, Gathered> gathered_;  ///< by the layer whose output it is
};

}  // namespace ganglion
