// The dense layer's settings and placement. dense_op.cpp has its work.

#include "layers/dense.hpp"

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"
#include "job/validate.hpp"
#include "partition/ghost_windows.hpp"

namespace ganglion {
namespace {

/// The grain that cuts `size` into a power of two of leaves, so that 2, 4 or 8 ranks each hold one
/// subtree. A sequence model has many samples, and then short leaves are slow.
Index sequence_grain(Index size, Index leaves) {
    while (divide_up(size, leaves) > input_leaf) leaves *= 2;
    return divide_up(size, leaves);
}

class DenseLayer final : public SpecLayer<Dense> {
public:
    std::vector<LayerKey> keys() override {
        return {{"size", &spec_.size, true},
                {"grain", &spec_.grain},
                {"connectivity", &spec_.connectivity},
                {"blocks", LayerKey::Blocks{&spec_.blocks}},
                {"halo", &spec_.halo},
                {"input_grain", &spec_.input_grain},
                {"tied", &spec_.tied}};
    }

    void resolve(GraphNode& layer, const ModelOutline& model) override {
        layer.output = spec_.size;
        check_size(layer.key("size"), layer.output);
        const Index source_grain = layer.grain;
        if (layer.positions > 0) resolve_pair(layer, model);
        if (layer.is_in_bfloat16()) spec_.grain = spec_.grain.value_or(long_leaf(spec_.size));
        layer.resolve_grain(spec_.grain);
        layer.round_products();
        layer.weights.can_be_adapted = true;
        spec_.connectivity = spec_.connectivity.value_or(
            is_hidden(model) ? model.settings.connectivity : Connectivity::broadcast);
        if (spec_.connectivity == Connectivity::ghost) {
            resolve_ghost(layer, model);
        } else if (spec_.blocks || spec_.halo) {
            throw SettingError(layer.key(spec_.blocks ? "blocks" : "halo"),
                               "has no effect unless the layer has connectivity = \"ghost\"");
        }
        layer.split.can_split_inputs = !layer.ghost();
        const Index default_input_grain = layer.split.row_parallel ? source_grain
                                          : layer.is_in_bfloat16() ? layer.input.size()
                                                                   : input_leaf;
        layer.weights.input_grain = spec_.input_grain.value_or(default_input_grain);
        check_between(layer.key("input_grain"), layer.weights.input_grain, 1, size_limit);
        if (layer.weights.input_grain == default_input_grain) spec_.input_grain.reset();
        layer.fan_in = GhostWindows::of(layer).widest();
        if (spec_.tied.empty()) {
            layer.parameters = {{layer.ghost() ? "window_weight" : "weight",
                                 {spec_.size, layer.fan_in},
                                 first_values(layer, Purpose::weight)}};
        } else {
            resolve_tie(layer, model);
        }
        add_bias(layer, {spec_.size}, first_values(layer, Purpose::bias));
    }

    LayerPlacement place(const GraphNode& layer, const PlacementRequest& request) const override {
        if (!layer.ghost()) return place_on_grid(layer, *request.grid, request.ranks);
        const GhostWindows windows = GhostWindows::of(layer);
        LayerPlacement placed;
        placed.blocks = split_evenly(layer.weights.blocks, request.ranks);
        for (const Index block : placed.blocks.starts)
            placed.owners.starts.push_back(windows.neurons_of(block).begin);
        placed.writes = split_layout(layer.output, placed.owners);
        placed.input().reads = {layer.input, Order::samples_last, {}};
        placed.input().terms.join = Terms::Join::chain;
        for (int rank = 0; rank < request.ranks; ++rank) {
            const Range blocks = placed.blocks.of(rank);
            placed.input().reads.boxes.push_back(boxes_of(windows.window(blocks), layer.input));
            for (Index block = blocks.begin; block < blocks.end; ++block) {
                placed.input().terms.terms.push_back(
                    {rank, boxes_of(windows.window(block), layer.input), {block, block + 1}});
            }
        }
        return placed;
    }

    std::vector<MatrixBlock> matrices(const GraphNode& layer, const LayerPlacement& placed,
                                      int rank) const override {
        std::vector<MatrixBlock> list;
        if (layer.ghost()) {
            const GhostWindows windows = GhostWindows::of(layer);
            const Range blocks = placed.blocks.of(rank);
            for (Index block = blocks.begin; block < blocks.end; ++block)
                list.push_back({windows.neurons_of(block), {0, size_of(windows.window(block))}});
            return list;
        }
        const Range inputs = placed.grid.inputs_of(rank);
        const Index leaf = layer.weights.input_grain;
        for (const Range node : subtrees(leaves_of(inputs, leaf), divide_up(layer.fan_in, leaf))) {
            list.push_back({placed.grid.neurons_of(rank),
                            intersect({node.begin * leaf, node.end * leaf}, inputs)});
        }
        return list;
    }

    std::unique_ptr<Op> make_op(const OpSetting& setting) const override {
        return make_dense_op(setting);
    }

    std::vector<Index> inputs_of(const GraphNode& layer, Index neuron) const override {
        const GhostWindows windows = GhostWindows::of(layer);
        return indices_of(windows.window(windows.block_of(neuron)));
    }

    std::shared_ptr<DenseLayer> with_blocks_of(const DenseLayer& earlier) const {
        auto copy = std::make_shared<DenseLayer>(*this);
        if (earlier.spec_.blocks && spec_.blocks == blocks_from_ranks)
            copy->spec_.blocks = earlier.spec_.blocks;
        return copy;
    }

private:
    /// Whether there is a dense layer both before and after this one.
    static bool is_hidden(const ModelOutline& model) {
        const auto is_dense = [](const std::shared_ptr<LayerType>& other) {
            return dynamic_cast<const DenseLayer*>(other.get()) != nullptr;
        };
        return std::any_of(model.before.rbegin(), model.before.rend(), is_dense) &&
               std::any_of(model.after.begin(), model.after.end(), is_dense);
    }

    /// A layer that widens a sequence opens a pair, and the next that narrows it closes the pair.
    /// The model's output closes none, so that no rank has to hold all of it.
    void resolve_pair(GraphNode& layer, const ModelOutline& model) {
        const bool narrows = spec_.size <= layer.input.size();
        layer.split.row_parallel =
            layer.split.column_parallel && narrows && !model.after.empty() && spec_.tied.empty();
        layer.split.column_parallel = !narrows;
        const auto grain_for = layer.is_in_bfloat16() ? long_leaf : sequence_grain;
        spec_.grain = spec_.grain.value_or(grain_for(spec_.size, layer.split.row_parallel ? 4 : 8));
    }

    void resolve_tie(GraphNode& layer, const ModelOutline& model) const {
        const auto refuse = [&](const std::string& cause) {
            throw SettingError(layer.key("tied"), fmt::format("names '{}', {}", spec_.tied, cause));
        };
        const auto found =
            std::find_if(model.earlier.begin(), model.earlier.end(),
                         [&](const GraphNode& other) { return other.name == spec_.tied; });
        if (found == model.earlier.end() || found->sequence.vocabulary == 0)
            refuse("which is not an earlier embedding");
        if (found->weights.tied_grain) refuse("to which another layer is already tied");
        if (layer.ghost()) refuse("but a ghost layer cannot be tied");
        const std::vector<Index> needed{spec_.size, layer.fan_in};
        if (found->parameters[0].shape != needed) {
            refuse(fmt::format("whose weights are {}, but this layer needs {}",
                               format_list(found->parameters[0].shape), format_list(needed)));
        }
        found->weights.tied_grain = layer.grain;
        layer.weights.tied_to = found->position;
    }

    void resolve_ghost(GraphNode& layer, const ModelOutline& model) {
        const std::string blocks_key = spec_.blocks ? layer.key("blocks") : "model.blocks";
        layer.weights.blocks = spec_.blocks.value_or(model.settings.blocks);
        if (layer.weights.blocks == blocks_from_ranks) layer.weights.blocks = model.ranks;
        layer.weights.halo = spec_.halo.value_or(model.settings.halo);
        check_between(blocks_key, layer.weights.blocks, 1, size_limit);
        check_between(spec_.halo ? layer.key("halo") : "model.halo", layer.weights.halo, 0,
                      size_limit);
        if (layer.weights.blocks > std::min(spec_.size, layer.input.size())) {
            throw SettingError(blocks_key, fmt::format("is {}, but layer {} has only {} and {}",
                                                       layer.weights.blocks, layer.name,
                                                       counted(spec_.size, "neuron"),
                                                       counted(layer.input.size(), "input")));
        }
        spec_.blocks = layer.weights.blocks;
        spec_.halo = layer.weights.halo;
    }

    /// A weight's random number is keyed by the input's index in the whole layer, not in the
    /// window.
    static ParameterSpec::Initialiser first_values(GraphNode& layer, Purpose purpose) {
        if (!layer.ghost() || layer.options().init_std)
            return random_values(layer, purpose, default_bound(layer.fan_in));
        return [windows = GhostWindows::of(layer), position = layer.random_key(), purpose](
                   std::uint64_t seed, Index neuron, Range /*columns*/, float* values) {
            const RandomStream stream(seed, purpose, position);
            const Runs window = windows.window(windows.block_of(neuron));
            for (const Range run : purpose == Purpose::weight ? window : Runs{{0, 1}}) {
                stream.uniform(neuron, run, default_bound(size_of(window)), values);
                values += run.size();
            }
        };
    }
};

}  // namespace

LayerRegistration dense_type() { return LayerRegistration::of<DenseLayer>("dense"); }

void adopt_block_counts(Model& model, const Model& earlier) {
    if (model.blocks == blocks_from_ranks) model.blocks = earlier.blocks;
    for (std::size_t i = 0; i < std::min(model.layers.size(), earlier.layers.size()); ++i) {
        const auto* dense = dynamic_cast<const DenseLayer*>(model.layers[i].get());
        const auto* before = dynamic_cast<const DenseLayer*>(earlier.layers[i].get());
        if (dense != nullptr && before != nullptr) model.layers[i] = dense->with_blocks_of(*before);
    }
}

}  // namespace ganglion
