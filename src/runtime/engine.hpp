#pragma once

#include <functional>
#include <optional>
#include <vector>

#include <ganglion/context.hpp>
#include <ganglion/reduction_tree.hpp>

#include "comm/node.hpp"
#include "comm/redistribution.hpp"
#include "layers/losses.hpp"
#include "layers/stage.hpp"

namespace ganglion {

/// What a layer has cost this rank so far. The exchange is that of its input, and its own messages.
struct LayerCost {
    double forward_seconds = 0;
    double backward_seconds = 0;
    double exchange_seconds = 0;
    Index bytes_sent = 0;
};

/// One layer on this rank.
struct Node {
    std::unique_ptr<Stage> stage;
    std::optional<Redistribution> from_before;  ///< the first layer has none
    Tensor output;
    Tensor before_activation;  ///< in use only where the activation's derivative needs it
    Tensor gradient;           ///< of the output; the backward pass turns it into the delta
    Tensor kept_gradient;      ///< a copy from before that, on request
    const Tensor* input = nullptr;
    LayerCost cost{};
};

/// The live network on this rank: what stands behind Network, Layer and Neuron. Every call that
/// is not an accessor is collective.
class Engine {
public:
    Engine(const Context& owner, const Model& description, const RunOptions& options, Index seed);

    /// read(sample, features, out) supplies a run of a sample's features. Each rank asks for those
    /// that its first layer reads.
    using Source = std::function<void(Index sample, Range features, float* out)>;
    void feed(Index samples, const Source& read) { feed(samples, read, {samples}); }
    /// The same for this replica's part of a larger batch.
    void feed(Index samples, const Source& read, Share part);

    /// Through the first `layers` layers.
    void forward(Pass pass, std::size_t layers);

    /// Through all layers. Returns the outputs of loss_tree.elements(), as [output][sample].
    const Tensor& forward(const Pass& pass);

    /// From the criterion's latest losses.
    void backward(Criterion& criterion, const Pass& pass, bool keep_gradients = false);

    /// Puts values in forward's layout in place of the last layer's outputs, for collect().
    void replace_outputs(std::span<const float> values);

    /// A run of a layer's latest outputs, as [sample][feature] on a group's rank 0, or on all if
    /// `everywhere`.
    std::vector<float> collect(std::size_t position, Range features, bool everywhere);

    /// Calls body(layer, parameter) in job order.
    template <class Body>
    void for_each_parameter(Body body) const {
        for (std::size_t position = 0; position < nodes.size(); ++position) {
            for (Parameter& parameter : nodes[position].stage->parameters)
                body(model.layers[position], parameter);
        }
    }

    /// Calls body(parameter) for those that have gradients.
    template <class Body>
    void for_each_trained(Body body) const {
        for_each_parameter([&](const GraphNode&, Parameter& parameter) {
            if (parameter.trained) body(parameter);
        });
    }

    Digest digest() const;

    const Context& context;
    const Communicator ranks;
    const Graph model;
    const Communicator group;     ///< the ranks of this replica, among which the model is placed
    const Communicator replicas;  ///< the ranks that have this one's place in each group
    const Placement placement;
    const CoreShare cores;
    const RunOptions run;  ///< with the thread count resolved
    InitOptions init;
    std::unique_ptr<Backend> backend;
    std::unique_ptr<ArraySum> over_replicas;
    std::vector<Node> nodes;
    Share share;  ///< of the latest batch
    ReductionTree loss_tree;
    /// Waits for the back end round each piece of work. A GPU's LayerCosts need that to be true.
    bool in_step = false;
    /// Whether the weights owe anything to `math = "fast"`, in this launch or in an earlier one.
    bool inexact = run.math == Math::fast;

private:
    void build();
    bool backward_layer(std::size_t position, Pass pass, bool is_delta, bool may_undo);
    void join_replicas(Node& node, const Update* update);
    template <class Work>
    void count(LayerCost& cost, double& seconds, Work work);

    std::optional<Tensor> input_;
    std::optional<Redistribution> to_loss_;
    std::vector<float> host_input_;
};

}  // namespace ganglion
