#include <cstring>

#include <fmt/format.h>
#include <ganglion/error.hpp>
#include <ganglion/network.hpp>

#include "partition/costs.hpp"
#include "partition/ghost_windows.hpp"
#include "runtime/engine.hpp"

namespace ganglion {
namespace {

std::vector<float> row_of(const Engine& engine, std::size_t layer, std::size_t parameter,
                          Index row) {
    const auto& parameters = engine.nodes[layer].stage->parameters;
    if (parameters.empty())
        throw InputError(fmt::format("layer {} has no weights", engine.model.layers[layer].name));
    std::vector<float> values;
    parameters[parameter].read(Slot::value, {row, row + 1}, [&](Range, std::span<float> chunk) {
        values.assign(chunk.begin(), chunk.end());
    });
    return values;
}

Range ghost_blocks(const Engine& engine, std::size_t layer) {
    return engine.model.layers[layer].ghost()
               ? engine.placement.layers[layer].blocks.of(engine.group.rank())
               : Range{};
}

}  // namespace

int Neuron::owner() const {
    const int first = engine_->ranks.rank() - engine_->group.rank();
    return first + engine_->placement.layers[layer_].owners.owner(index_);
}

bool Neuron::is_local() const { return owner() == engine_->ranks.rank(); }

void Neuron::require_local(std::string_view what) const {
    if (is_local()) return;
    throw InputError(fmt::format("rank {} asked for the {} of {}:{}, which rank {} owns",
                                 engine_->ranks.rank(), what, engine_->model.layers[layer_].name,
                                 index_, owner()));
}

std::vector<Index> Neuron::inputs() const {
    const GraphNode& layer = engine_->model.layers[layer_];
    if (layer.is<Conv>() || layer.is<LayerNorm>()) return indices_of({{0, layer.input.channels}});
    if (!layer.is<Dense>()) return {index_};
    const GhostWindows windows = GhostWindows::of(layer);
    return indices_of(windows.window(windows.block_of(index_)));
}

std::vector<float> Neuron::weights() const {
    require_local("weights");
    std::vector<float> values = row_of(*engine_, layer_, 0, index_);
    if (engine_->model.layers[layer_].ghost()) values.resize(inputs().size());
    return values;
}

float Neuron::bias() const {
    require_local("bias");
    return row_of(*engine_, layer_, 1, index_)[0];
}

std::vector<float> Neuron::activations() const {
    require_local("activations");
    const Tensor& output = engine_->nodes[layer_].output;
    if (output.size() == 0) return {};
    Box box = output.boxes()[0];
    box.channels = {index_, index_ + 1};
    std::vector<float> values(output.samples() * box.size());
    output.download(box, Order::channels_first, values);
    return values;
}

std::vector<float> Neuron::fetch_weights() const {
    std::vector<float> values;
    engine_->ranks.agree([&] {
        if (is_local()) values = weights();
    });
    values.resize(engine_->ranks.max(std::ssize(values)));
    engine_->loss_tree.broadcast(std::as_writable_bytes(std::span(values)),
                                 owner() % engine_->group.size());
    return values;
}

const std::string& Layer::name() const { return engine_->model.layers[position_].name; }
std::string_view Layer::type() const { return engine_->model.layers[position_].type(); }
Shape Layer::shape() const { return engine_->model.layers[position_].output; }
Index Layer::size() const { return engine_->placement.layers[position_].owners.total(); }
Index Layer::weight_count() const {
    return ganglion::weight_count(engine_->model.layers[position_]);
}
Range Layer::local_neurons() const {
    return engine_->placement.layers[position_].owners.of(engine_->group.rank());
}

Neuron Layer::neuron(Index index) const {
    if (index < 0 || index >= size()) {
        throw InputError(fmt::format("layer {} has neurons 0 to {}, and no neuron {}", name(),
                                     size() - 1, index));
    }
    return {*engine_, position_, index};
}

std::vector<Index> Layer::ghost_top() const {
    return GhostWindows::of(engine_->model.layers[position_])
        .top_ghosts(ghost_blocks(*engine_, position_));
}

std::vector<Index> Layer::ghost_bottom() const {
    return GhostWindows::of(engine_->model.layers[position_])
        .bottom_ghosts(ghost_blocks(*engine_, position_));
}

Network::Network(const Context& context, const Model& model, const RunOptions& run, Index seed)
    : engine_(std::make_unique<Engine>(context, model, run, seed)) {}

Network::Network(Network&&) noexcept = default;
Network& Network::operator=(Network&&) noexcept = default;
Network::~Network() = default;

const Model& Network::model() const { return engine_->model.model; }
Layer Network::layer(std::string_view name) const { return {*engine_, engine_->model.find(name)}; }
std::uint64_t Network::digest() const { return engine_->digest(); }

std::vector<Layer> Network::layers() const {
    std::vector<Layer> list;
    for (std::size_t position = 0; position < engine_->nodes.size(); ++position)
        list.push_back({*engine_, position});
    return list;
}

std::vector<float> Network::predict(std::span<const float> inputs) {
    const Index features = model().input.size();
    engine_->ranks.agree([&] {
        if (inputs.empty() || std::ssize(inputs) % features != 0) {
            throw InputError(fmt::format("predict: {} values are not whole samples of {}",
                                         inputs.size(), features));
        }
    });
    engine_->feed(std::ssize(inputs) / features, [&](Index sample, Range run, float* out) {
        std::copy_n(&inputs[sample * features + run.begin], run.size(), out);
    });
    engine_->forward({}, engine_->nodes.size());
    return engine_->collect(engine_->nodes.size() - 1, {0, engine_->model.output().size()}, true);
}

}  // namespace ganglion
