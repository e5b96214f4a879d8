#include <cstring>

#include <fmt/format.h>
#include <ganglion/error.hpp>
#include <ganglion/network.hpp>

#include "partition/ghost_windows.hpp"
#include "runtime/engine.hpp"

namespace ganglion {
namespace {

std::vector<float> row_of(const Engine& engine, std::size_t layer, std::size_t parameter,
                          Index row) {
    const std::span<const Parameter> parameters = engine.parameters().of_layer(layer);
    if (parameter >= parameters.size()) {
        throw InputError(fmt::format("layer {} has no {}", engine.graph().layers[layer].name,
                                     parameters.empty() ? "weights" : "bias"));
    }
    std::vector<float> values;
    const Parameter& held = parameters[parameter];
    held.read(held.values(), {row, row + 1},
              [&](Range, std::span<float> chunk) { values.assign(chunk.begin(), chunk.end()); });
    return values;
}

Range ghost_blocks(const Engine& engine, std::size_t layer) {
    return engine.graph().layers[layer].ghost()
               ? engine.placement().layers[layer].blocks.of(engine.groups().replica.rank())
               : Range{};
}

}  // namespace

int Neuron::owner() const {
    const int first = engine_->ranks().rank() - engine_->groups().replica.rank();
    return first + engine_->placement().layers[layer_].owners.owner(index_);
}

bool Neuron::is_local() const { return owner() == engine_->ranks().rank(); }

void Neuron::require_local(std::string_view what) const {
    if (is_local()) return;
    throw InputError(fmt::format("rank {} asked for the {} of {}:{}, which rank {} owns",
                                 engine_->ranks().rank(), what,
                                 engine_->graph().layers[layer_].name, index_, owner()));
}

std::vector<Index> Neuron::inputs() const {
    const GraphNode& layer = engine_->graph().layers[layer_];
    return layer.type->inputs_of(layer, index_);
}

std::vector<float> Neuron::weights() const {
    require_local("weights");
    std::vector<float> values = row_of(*engine_, layer_, 0, index_);
    if (engine_->graph().layers[layer_].ghost()) values.resize(inputs().size());
    return values;
}

float Neuron::bias() const {
    require_local("bias");
    return row_of(*engine_, layer_, 1, index_)[0];
}

std::vector<float> Neuron::activations() const {
    require_local("activations");
    if (engine_->schedule() == nullptr) return {};
    const Tensor& output = engine_->output(layer_);
    if (output.size() == 0) return {};
    Box box = output.boxes()[0];
    box.channels = {index_, index_ + 1};
    std::vector<float> values(output.samples() * box.size());
    output.download(box, Order::channels_first, values);
    return values;
}

std::vector<float> Neuron::fetch_weights() const {
    std::vector<float> values;
    engine_->ranks().agree([&] {
        if (is_local()) values = weights();
    });
    values.resize(engine_->ranks().max(std::ssize(values)));
    engine_->loss_tree().broadcast(std::as_writable_bytes(std::span(values)),
                                   owner() % engine_->groups().replica.size());
    return values;
}

const std::string& Layer::name() const { return engine_->graph().layers[position_].name; }
std::string_view Layer::type() const { return engine_->graph().layers[position_].type_name(); }
Shape Layer::shape() const { return engine_->graph().layers[position_].output; }
Index Layer::size() const { return engine_->placement().layers[position_].owners.total(); }
Index Layer::weight_count() const {
    return ganglion::weight_count(engine_->graph().layers[position_]);
}
Range Layer::local_neurons() const {
    return engine_->placement().layers[position_].owners.of(engine_->groups().replica.rank());
}

Neuron Layer::neuron(Index index) const {
    if (index < 0 || index >= size()) {
        throw InputError(fmt::format("layer {} has neurons 0 to {}, and no neuron {}", name(),
                                     size() - 1, index));
    }
    return {*engine_, position_, index};
}

std::vector<Index> Layer::ghost_top() const {
    return GhostWindows::of(engine_->graph().layers[position_])
        .top_ghosts(ghost_blocks(*engine_, position_));
}

std::vector<Index> Layer::ghost_bottom() const {
    return GhostWindows::of(engine_->graph().layers[position_])
        .bottom_ghosts(ghost_blocks(*engine_, position_));
}

Network::Network(const Context& context, const Model& model, const RunOptions& run, Index seed)
    : engine_(std::make_unique<Engine>(context, model, run, seed)) {}

Network::Network(Network&&) noexcept = default;
Network& Network::operator=(Network&&) noexcept = default;
Network::~Network() = default;

const Model& Network::model() const { return engine_->graph().model; }
Layer Network::layer(std::string_view name) const {
    return {*engine_, engine_->graph().find(name)};
}
std::uint64_t Network::digest() const { return engine_->digest(); }

std::vector<Layer> Network::layers() const {
    std::vector<Layer> list;
    for (std::size_t position = 0; position < engine_->graph().layers.size(); ++position)
        list.push_back({*engine_, position});
    return list;
}

std::vector<float> Network::predict(std::span<const float> inputs) {
    const Index features = model().input.size();
    engine_->ranks().agree([&] {
        if (inputs.empty() || std::ssize(inputs) % features != 0) {
            throw InputError(fmt::format("predict: {} values are not whole samples of {}",
                                         inputs.size(), features));
        }
    });
    StepData step{[&](Index sample, Range run, float* out) {
        std::copy_n(&inputs[sample * features + run.begin], run.size(), out);
    }};
    engine_->run_step({.share = BatchShare::whole(std::ssize(inputs) / features)}, step);
    const GraphNode& last = engine_->graph().layers.back();
    return engine_->collect(last.position, {0, last.output.size()}, true);
}

}  // namespace ganglion
