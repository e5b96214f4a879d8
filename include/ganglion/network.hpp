#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <ganglion/context.hpp>
#include <ganglion/model.hpp>
#include <ganglion/options.hpp>

namespace ganglion {

class Engine;

/// A whole tensor in host memory, in row-major order.
struct Values {
    std::vector<Index> shape{};
    std::vector<float> values{};
};

/// A view of one neuron: a layer and a global index. It holds no data of its own. In a layer of
/// images, a neuron is a channel.
class Neuron {
public:
    /// The neuron's global index in its layer.
    Index index() const { return index_; }
    /// The rank that owns the neuron in this replica.
    int owner() const;
    /// Whether this rank owns the neuron.
    bool is_local() const;
    /// The global indices of the inputs that it sees, in the order of its weights.
    std::vector<Index> inputs() const;

    // weights(), bias() and activations() may be called only where is_local() is true.

    /// The neuron's weights. If `run.dense_split` has spread them over several ranks, this throws.
    std::vector<float> weights() const;
    /// The neuron's bias.
    float bias() const;
    /// The neuron's output for each sample of the last batch. For a channel the order is
    /// [sample][row][column], with only this rank's rows if the layer is split by rows.
    std::vector<float> activations() const;

    /// Collective. Returns the neuron's weights on every rank, however they are split.
    std::vector<float> fetch_weights() const;

private:
    friend class Layer;
    Neuron(Engine& engine, std::size_t layer, Index index)
        : engine_(&engine), layer_(layer), index_(index) {}
    void require_local(std::string_view what) const;

    Engine* engine_;
    std::size_t layer_;
    Index index_;
};

/// A view of one layer of a Network.
class Layer {
public:
    /// The layer's name.
    const std::string& name() const;
    /// The name of the layer's type, as in a job file.
    std::string_view type() const;
    /// The shape of one sample's output.
    Shape shape() const;
    Index size() const;  ///< the number of neurons
    /// The number of weights in the whole layer, not counting biases.
    Index weight_count() const;
    /// The global indices of this rank's neurons.
    Range local_neurons() const;
    /// The neuron with this global index.
    Neuron neuron(Index index) const;

    /// The ghost inputs before and after this rank's blocks, as global indices in ring order. Both
    /// lists are empty unless this is a ghost layer.
    std::vector<Index> ghost_top() const;
    /// The ghost inputs after this rank's blocks; see ghost_top().
    std::vector<Index> ghost_bottom() const;

    /// The names of the layer's parameters, as in a checkpoint.
    std::vector<std::string> parameter_names() const;

    // parameter(), gradient(), activations() and activation_gradients() are collective. They give
    // every rank the whole tensor, in PyTorch's shape.

    /// The values of a parameter.
    Values parameter(std::string_view name = "weight") const;
    /// A parameter's gradient in the latest step, before clipping. See Trainer::keep_gradients.
    Values gradient(std::string_view name = "weight") const;
    /// The layer's output for each sample of the latest batch.
    Values activations() const;
    /// The loss's gradient for that output. See Trainer::keep_gradients.
    Values activation_gradients() const;

private:
    friend class Network;
    Layer(Engine& engine, std::size_t position) : engine_(&engine), position_(position) {}

    Engine* engine_;
    std::size_t position_;
};

/// A model's weights and activations, split over the ranks of a Context.
class Network {
public:
    /// Collective. The seed determines the initial weights, dropout masks and order of samples.
    Network(const Context& context, const Model& model, const RunOptions& run = {}, Index seed = 1);
    Network(Network&&) noexcept;
    Network& operator=(Network&&) noexcept;
    ~Network();

    /// The model, with every default filled in.
    const Model& model() const;
    /// Views of all layers, in order.
    std::vector<Layer> layers() const;
    /// A view of the layer with this name.
    Layer layer(std::string_view name) const;

    /// Collective. Maps inputs [samples][features] to outputs [samples][size]. Every rank passes
    /// all of the inputs and gets all of the outputs. The inputs are not scaled.
    std::vector<float> predict(std::span<const float> inputs);

    /// Collective. Returns a hash of the parameters. Equal digests mean equal parameters.
    std::uint64_t digest() const;

    /// For the library's own use.
    explicit Network(std::unique_ptr<Engine> engine);
    /// For the library's own use.
    Engine& engine() const { return *engine_; }

private:
    std::unique_ptr<Engine> engine_;
};

/// Collective. Loads the network from a checkpoint, on any number of ranks.
Network load_network(const Context& context, const Path& checkpoint, const RunOptions& run = {});

/// Collective. Reads /layers/NAME/{weight,bias} from any HDF5 file, except for the layers in
/// `skip`.
void load_weights(Network& network, const Path& file, const std::vector<std::string>& skip = {});

}  // namespace ganglion
