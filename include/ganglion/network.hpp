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

/// A view of one neuron: a layer and a global index. It holds no data of its own. In a layer of
/// images, a neuron is a channel.
class Neuron {
public:
    Index index() const { return index_; }
    int owner() const;
    bool is_local() const;
    /// The global indices of the inputs that it sees, in the order of its weights.
    std::vector<Index> inputs() const;

    // On the owner only.
    std::vector<float> weights() const;
    float bias() const;
    /// One for each sample of the last batch; of a channel, [sample][row][column], and only this
    /// rank's rows if the layer is split by rows.
    std::vector<float> activations() const;

    /// Collective: the owner's weights, on every rank.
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
    const std::string& name() const;
    std::string_view type() const;
    Shape shape() const;
    Index size() const;  ///< in neurons
    Index weight_count() const;
    Range local_neurons() const;
    Neuron neuron(Index index) const;

    /// The inputs before and after this rank's blocks that it sees, as global indices in ring
    /// order. They are empty unless this is a ghost layer.
    std::vector<Index> ghost_top() const;
    std::vector<Index> ghost_bottom() const;

private:
    friend class Network;
    Layer(Engine& engine, std::size_t position) : engine_(&engine), position_(position) {}

    Engine* engine_;
    std::size_t position_;
};

/// A model's weights and activations, split over the ranks of a Context.
class Network {
public:
    /// Collective. The seed gives the first weights, the dropout masks and the order of samples.
    Network(const Context& context, const Model& model, const RunOptions& run = {}, Index seed = 1);
    Network(Network&&) noexcept;
    Network& operator=(Network&&) noexcept;
    ~Network();

    /// With every default filled in.
    const Model& model() const;
    std::vector<Layer> layers() const;
    Layer layer(std::string_view name) const;

    /// Collective. From inputs [samples][features] to outputs [samples][size], both whole on every
    /// rank. The inputs are taken as they are, with no scaling.
    std::vector<float> predict(std::span<const float> inputs);

    /// Collective. Equal digests mean equal parameters.
    std::uint64_t digest() const;

    /// For the library's own use.
    Engine& engine() const { return *engine_; }

private:
    std::unique_ptr<Engine> engine_;
};

/// Collective. The network of a checkpoint, on any number of ranks.
Network load_network(const Context& context, const Path& checkpoint, const RunOptions& run = {});

/// Collective. Takes /layers/NAME/{weight,bias} from any HDF5 file, except for the layers in
/// `skip`.
void load_weights(Network& network, const Path& file, const std::vector<std::string>& skip = {});

}  // namespace ganglion
