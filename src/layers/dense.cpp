// The dense layer. A rank's neurons are one matrix under broadcast connectivity, and one matrix for
// each of its blocks under ghost connectivity.

#include "layers/dense.hpp"

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "backend/activation.hpp"
#include "base/text.hpp"
#include "job/validate.hpp"
#include "layers/op.hpp"
#include "partition/ghost_windows.hpp"

namespace ganglion {
namespace {

/// The blocks that a rank has neurons of. A broadcast layer is one block.
Range own_blocks(const GraphNode& layer, const LayerPlacement& placed, int rank) {
    if (layer.ghost()) return placed.blocks.of(rank);
    return {0, placed.owners.of(rank).empty() ? 0 : 1};
}

/// Where a window's runs lie among the inputs that a rank holds.
Runs positions_in(const Runs& held, const Runs& window) {
    Runs positions;
    for (const Range run : window) {
        Index before = 0;
        for (const Range part : held) before += intersect(part, {0, run.begin}).size();
        if (positions.empty() || positions.back().end != before)
            positions.push_back({before, before});
        positions.back().end += run.size();
    }
    return positions;
}

class DenseOp final : public Op {
public:
    explicit DenseOp(const OpSetting& setting) : Op(setting) {
        fuses_activation = !needs_input(layer.activation);
        fuses_derivative = true;
        fuses_update = true;
        const GhostWindows windows = GhostWindows::of(layer);
        const Range blocks = own_blocks(layer, placed, rank());
        const Runs held = windows.window(blocks);
        for (Index block = blocks.begin; block < blocks.end; ++block) {
            windows_.push_back(positions_in(held, windows.window(block)));
            if (windows_.back().size() > 1) gathered_floats_ = windows.widest() * samples();
            list_terms(windows_.size() - 1);
        }
    }

    // input [inputs][samples] -> output [neurons][samples]
    void forward(TensorId input, TensorId output) override {
        const TensorId gathered = schedule.scratch(gathered_floats_);
        schedule.compute(cost(input_leaf), {input, output, gathered}, [=, this](Frame& frame) {
            for (std::size_t block = 0; block < windows_.size(); ++block) {
                const MatrixBlock& matrix = weight_.matrices[block];
                const Index row = matrix.rows.begin - weight_.rows.begin;
                frame.backend.dense_forward(
                    {matrix.shape(), samples(), frame.values(weight_) + matrix.offset,
                     frame.values(bias_) + row, window_input(frame, input, gathered, block),
                     frame.data(output) + row * samples(),
                     fuses_activation ? layer.activation : Activation::identity});
            }
        });
    }

    // delta [neurons][samples] -> a term [window][samples] for each subtree or ghost block
    void backward(const BackwardTensors& tensors) override {
        if (!tensors.terms.empty() || !sends_first()) pass_over_weights(tensors, !sends_first());
    }

    void finish_backward(const BackwardTensors& tensors) override {
        if (sends_first()) pass_over_weights({tensors.input, tensors.delta, {}}, true);
        const TensorId gradient = schedule.gradient(bias_);
        schedule.compute({}, {tensors.delta, gradient}, [=, this](Frame& frame) {
            frame.backend.sum_rows({{bias_.rows.size(), samples()},
                                    sample_grain(),
                                    frame.data(tensors.delta),
                                    frame.slots(bias_, gradient),
                                    update_in_passing(frame)});
        });
    }

private:
    /// Rows of one matrix that are summed into one term of the input's gradient.
    struct TermRows {
        std::size_t block;
        Range rows;
    };

    /// Whether the input's gradient gets a pass over the weights of its own, so that it can travel
    /// during the pass for the weights' gradient. That pays on a GPU, and on a CPU whose rank has
    /// so few neurons that sending takes about as long as computing.
    bool sends_first() const {
        return schedule.placement.ranks() > 1 && (schedule.backend == BackendKind::cuda ||
                                                  (!layer.ghost() && weight_.rows.size() <= 128));
    }

    /// Finds the terms that `tensors` lists, and the weights' gradient if `with_weights` is set.
    void pass_over_weights(const BackwardTensors& tensors, bool with_weights) {
        const bool in_passing = schedule.updates_in_passing();
        const TensorId gradient =
            with_weights && !in_passing ? schedule.gradient(weight_) : TensorId::none;
        const TensorId gathered = schedule.scratch(gathered_floats_);
        TensorIds uses = tensors.terms;
        uses.insert(uses.end(), {tensors.input, tensors.delta, tensors.saved, gradient, gathered});
        Work work = tensors.terms.empty() ? Work{} : cost(layer.grain, with_weights ? 0 : 1);
        if (with_weights)
            work = work +
                   cost(sample_grain(), 2 + (in_passing ? 2 * schedule.goal.optimizer_arrays : 0));
        schedule.compute(work, uses, [=, this](Frame& frame) {
            for (std::size_t term = 0; term < terms_.size(); ++term) {
                const auto [block, rows] = terms_[term];
                const MatrixBlock& matrix = weight_.matrices[block];
                frame.backend.dense_backward(
                    {matrix.shape(), rows, samples(), layer.grain, sample_grain(),
                     frame.slots(weight_, gradient).at(matrix.offset),
                     window_input(frame, tensors.input, gathered, block),
                     frame.data(tensors.delta) +
                         (matrix.rows.begin - weight_.rows.begin) * samples(),
                     tensors.terms.empty() ? nullptr : frame.data(tensors.terms[term]),
                     update_in_passing(frame), with_weights, tensors.fused_derivative,
                     frame.data(tensors.saved)});
            }
        });
    }

    void list_terms(std::size_t block) {
        const Range neurons = weight_.matrices[block].rows;
        // A layer with no source has no input gradient, and so needs no subtrees.
        if (layer.ghost() || !layer.source) return terms_.push_back({block, {0, neurons.size()}});
        for (const Term& term : placed.input_gradient.of(rank())) {
            const Range summed{term.node.begin * layer.grain, term.node.end * layer.grain};
            terms_.push_back({block, intersect(summed, neurons).shifted(-neurons.begin)});
        }
    }

    /// A window that wraps round the ends may lie in two places, and is then copied together.
    const float* window_input(Frame& frame, TensorId input, TensorId gathered,
                              std::size_t block) const {
        const Runs& runs = windows_[block];
        if (runs.size() == 1) return frame.data(input) + runs[0].begin * samples();
        float* next = frame.data(gathered);
        for (const Range run : runs) {
            const Index count = run.size() * samples();
            frame.backend.copy(run_view(frame.data(input) + run.begin * samples(), count),
                               run_view(next, count));
            next += count;
        }
        return frame.data(gathered);
    }

    const ParameterLayout& weight_ = parameters[0];
    const ParameterLayout& bias_ = parameters[1];
    std::vector<Runs> windows_;  ///< of each matrix, as positions in the input tensor
    std::vector<TermRows> terms_;
    Index gathered_floats_ = 0;
};

class DenseLayer final : public SpecLayer<Dense> {
public:
    std::vector<LayerKey> keys() override {
        return {{"size", &spec_.size, true},
                {"grain", &spec_.grain},
                {"connectivity", &spec_.connectivity},
                {"blocks", LayerKey::Blocks{&spec_.blocks}},
                {"halo", &spec_.halo}};
    }

    void resolve(GraphNode& layer, const ModelOutline& model) override {
        layer.output = spec_.size;
        check_size(layer.key("size"), layer.output);
        layer.resolve_grain(spec_.grain);
        spec_.connectivity = spec_.connectivity.value_or(
            is_hidden(layer, model) ? model.settings.connectivity : Connectivity::broadcast);
        if (spec_.connectivity == Connectivity::ghost) {
            resolve_ghost(layer, model);
        } else if (spec_.blocks || spec_.halo) {
            throw SettingError(layer.key(spec_.blocks ? "blocks" : "halo"),
                               "has no effect unless the layer has connectivity = \"ghost\"");
        }
        layer.fan_in = GhostWindows::of(layer).widest();
        layer.parameters = {{layer.ghost() ? "window_weight" : "weight",
                             {spec_.size, layer.fan_in},
                             first_values(layer, Purpose::weight)},
                            {"bias", {spec_.size}, first_values(layer, Purpose::bias)}};
    }

    LayerPlacement place(const GraphNode& layer, const PlacementRequest& request) const override {
        if (!layer.ghost()) return place_fully_connected(layer, request.ranks);
        const GhostWindows windows = GhostWindows::of(layer);
        LayerPlacement placed;
        placed.blocks = split_evenly(layer.blocks, request.ranks);
        for (const Index block : placed.blocks.starts)
            placed.owners.starts.push_back(windows.neurons_of(block).begin);
        placed.writes = split_layout(layer.output, placed.owners);
        placed.reads = {layer.input, Order::samples_last, {}};
        placed.input_gradient.join = Terms::Join::chain;
        for (int rank = 0; rank < request.ranks; ++rank) {
            const Range blocks = placed.blocks.of(rank);
            placed.reads.boxes.push_back(boxes_of(windows.window(blocks), layer.input));
            for (Index block = blocks.begin; block < blocks.end; ++block) {
                placed.input_gradient.terms.push_back(
                    {rank, boxes_of(windows.window(block), layer.input), {block, block + 1}});
            }
        }
        return placed;
    }

    std::vector<MatrixBlock> matrices(const GraphNode& layer, const LayerPlacement& placed,
                                      int rank) const override {
        const GhostWindows windows = GhostWindows::of(layer);
        const Range blocks = own_blocks(layer, placed, rank);
        std::vector<MatrixBlock> list;
        for (Index block = blocks.begin; block < blocks.end; ++block) {
            list.push_back({intersect(windows.neurons_of(block), placed.owners.of(rank)),
                            size_of(windows.window(block))});
        }
        return list;
    }

    std::unique_ptr<Op> make_op(const OpSetting& setting) const override {
        return std::make_unique<DenseOp>(setting);
    }

    std::vector<Index> inputs_of(const GraphNode& layer, Index neuron) const override {
        const GhostWindows windows = GhostWindows::of(layer);
        return indices_of(windows.window(windows.block_of(neuron)));
    }

private:
    /// Whether there is a dense layer both before and after this one.
    static bool is_hidden(const GraphNode& layer, const ModelOutline& model) {
        const auto is_dense = [](const std::shared_ptr<LayerType>& other) {
            return dynamic_cast<const DenseLayer*>(other.get()) != nullptr;
        };
        const auto before = model.layers.first(layer.position);
        const auto after = model.layers.subspan(layer.position + 1);
        return std::any_of(before.rbegin(), before.rend(), is_dense) &&
               std::any_of(after.begin(), after.end(), is_dense);
    }

    void resolve_ghost(GraphNode& layer, const ModelOutline& model) {
        const std::string blocks_key = spec_.blocks ? layer.key("blocks") : "model.blocks";
        layer.blocks = spec_.blocks.value_or(model.settings.blocks);
        if (layer.blocks == blocks_from_ranks) layer.blocks = model.ranks;
        layer.halo = spec_.halo.value_or(model.settings.halo);
        check_between(blocks_key, layer.blocks, 1, size_limit);
        check_between(spec_.halo ? layer.key("halo") : "model.halo", layer.halo, 0, size_limit);
        if (layer.blocks > std::min(spec_.size, layer.input.size())) {
            throw SettingError(
                blocks_key,
                fmt::format("is {}, but layer {} has only {} and {}", layer.blocks, layer.name,
                            counted(spec_.size, "neuron"), counted(layer.input.size(), "input")));
        }
        spec_.blocks = layer.blocks;
        spec_.halo = layer.halo;
    }

    /// A weight's random number is keyed by the input's index in the whole layer, not in the
    /// window.
    static ParameterSpec::Initialiser first_values(const GraphNode& layer, Purpose purpose) {
        return [windows = GhostWindows::of(layer), position = static_cast<Index>(layer.position),
                purpose](std::uint64_t seed, Index neuron, std::span<float> row) {
            const RandomStream stream(seed, purpose, position);
            const Runs window = windows.window(windows.block_of(neuron));
            float* next = row.data();
            for (const Range run : purpose == Purpose::weight ? window : Runs{{0, 1}}) {
                stream.uniform(neuron, run, default_bound(size_of(window)), next);
                next += run.size();
            }
        };
    }
};

}  // namespace

LayerRegistration dense_type() { return LayerRegistration::of<DenseLayer>("dense"); }

void adopt_block_counts(Model& model, const Model& earlier) {
    if (model.blocks == blocks_from_ranks) model.blocks = earlier.blocks;
    for (std::size_t i = 0; i < std::min(model.layers.size(), earlier.layers.size()); ++i) {
        auto* dense = std::get_if<Dense>(&model.layers[i]);
        const auto* before = std::get_if<Dense>(&earlier.layers[i]);
        if (dense != nullptr && before != nullptr && before->blocks &&
            dense->blocks == blocks_from_ranks)
            dense->blocks = before->blocks;
    }
}

}  // namespace ganglion
