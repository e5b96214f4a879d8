#include <fmt/format.h>
#include <ganglion/error.hpp>
#include <ganglion/float_mode.hpp>
#include <ganglion/network.hpp>

#include "comm/merge.hpp"
#include "partition/ghost_windows.hpp"
#include "runtime/engine.hpp"

namespace ganglion {
namespace {

const Parameter& parameter_of(const Engine& engine, std::size_t layer, std::size_t which) {
    if (const auto tied = engine.graph().layers[layer].weights.tied_to) {
        const std::span<const Parameter> own =
            engine.parameters().of_layer(which == 0 ? *tied : layer);
        if (!own.empty()) return own[0];
    }
    const std::span<const Parameter> parameters = engine.parameters().of_layer(layer);
    if (which >= parameters.size() ||
        (which == 1 && !engine.graph().layers[layer].options().bias)) {
        throw InputError(fmt::format("layer {} has no {}", engine.graph().layers[layer].name,
                                     which == 0 ? "weights" : "bias"));
    }
    return parameters[which];
}

std::vector<float> row_of(const Parameter& held, Index row) {
    std::vector<float> values;
    held.read(held.values(), {row, row + 1},
              [&](Range, std::span<float> chunk) { values.assign(chunk.begin(), chunk.end()); });
    return values;
}

Range ghost_blocks(const Engine& engine, std::size_t layer) {
    return engine.graph().layers[layer].ghost() && engine.computes(layer)
               ? engine.placement().layers[layer].blocks.of(engine.coordinates().rank)
               : Range{};
}

}  // namespace

int Neuron::owner() const {
    const Placement& placement = engine_->placement();
    return placement.rank_of({placement.layers[layer_].owners.owner(index_),
                              placement.stage_of(layer_), engine_->coordinates().replica});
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
    const Grid& grid = engine_->placement().layers[layer_].grid;
    if (grid.splits_inputs()) {
        throw InputError(fmt::format(
            "no rank holds all the weights of {}:{}, because run.dense_split puts the layer on a "
            "grid of {} x {}. Call fetch_weights() on every rank, or split by \"neurons\"",
            engine_->graph().layers[layer_].name, index_, grid.rows.ranks(), grid.columns.ranks()));
    }
    require_local("weights");
    const GraphNode& layer = engine_->graph().layers[layer_];
    const Parameter& weight = parameter_of(*engine_, layer_, 0);
    const auto [rows, columns] = layer.weights_of(index_);
    if (!weight.rows.contains(rows)) {
        throw InputError(
            fmt::format("no rank holds all the weights of {}:{}, because the layer is split by its "
                        "inputs. Call fetch_weights() on every rank",
                        layer.name, index_));
    }
    std::vector<float> values;
    for (Index row = rows.begin; row < rows.end; ++row) {
        const std::vector<float> whole = row_of(weight, row);
        values.insert(values.end(), whole.begin() + columns.begin, whole.begin() + columns.end);
    }
    if (layer.ghost()) values.resize(inputs().size());
    return values;
}

float Neuron::bias() const {
    require_local("bias");
    return row_of(parameter_of(*engine_, layer_, 1), index_)[0];
}

std::vector<float> Neuron::activations() const {
    require_local("activations");
    if (engine_->program() == nullptr) return {};
    const Tensor output = engine_->output(layer_);
    if (output.size() == 0) return {};
    Box box = output.boxes[0];
    box.channels = {index_, index_ + 1};
    return output.download(box);
}

std::vector<float> Neuron::fetch_weights() const {
    std::vector<float> values;
    engine_->ranks().agree([&] {
        const Parameter& weight = parameter_of(*engine_, layer_, 0);
        const auto [rows, columns] = engine_->graph().layers[layer_].weights_of(index_);
        values.resize(rows.size() * columns.size());
        const Range own_rows = intersect(rows, weight.owned);
        const Range own_columns = intersect(columns, weight.columns);
        for (Index row = own_rows.begin; row < own_rows.end; ++row) {
            const std::vector<float> own = row_of(weight, row);
            for (Index column = own_columns.begin; column < own_columns.end; ++column)
                values[(row - rows.begin) * columns.size() + column - columns.begin] =
                    own[column - weight.columns.begin];
        }
    });
    merge_disjoint(engine_->groups().replica, values);
    if (engine_->graph().layers[layer_].ghost()) values.resize(inputs().size());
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
    const Placement& placement = engine_->placement();
    return placement.in_replica(position_, placement.layers[position_].owners)
        .of(engine_->groups().replica.rank());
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

Network blank_network(const Context& context, const Model& model, const RunOptions& run,
                      Index seed) {
    const StandardFloatMode mode;
    return Network(std::make_unique<Engine>(context, model, run, seed));
}

Network::Network(const Context& context, const Model& model, const RunOptions& run, Index seed)
    : Network(blank_network(context, model, run, seed)) {
    for (const Parameter& parameter : engine_->parameters()) parameter.initialise(seed);
}

Network::Network(std::unique_ptr<Engine> engine) : engine_(std::move(engine)) {}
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
    const StandardFloatMode mode;
    const Index features = model().input.size();
    engine_->ranks().agree([&] {
        if (inputs.empty() || std::ssize(inputs) % features != 0) {
            throw InputError(fmt::format("predict: {} values are not whole samples of {}",
                                         inputs.size(), features));
        }
        for (const GraphNode& layer : engine_->graph().layers) {
            for (Index i = 0; layer.sequence.vocabulary > 0 && i < std::ssize(inputs); ++i) {
                const LayerInput& read = layer.inputs[0];
                if (!Range{0, read.positions}.contains(i % features - read.first_feature) ||
                    is_index(inputs[i], layer.sequence.vocabulary))
                    continue;
                throw InputError(fmt::format(
                    "predict: sample {} has the token {}, but layer {} has the tokens 0 to {}",
                    i / features, inputs[i], layer.name, layer.sequence.vocabulary - 1));
            }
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
