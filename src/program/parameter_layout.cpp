#include "program/parameter_layout.hpp"

#include <utility>

namespace ganglion {
namespace {

/// Gives a layout the rows and columns that a rank of its layer's stage holds.
void take_part(ParameterLayout& layout, const LayerPlacement& placed, bool is_weight, int rank,
               BackendKind backend) {
    layout.owned = layout.owners->of(rank);
    // A rank that has a band of the image needs every row.
    layout.rows = placed.banded() ? Range{0, layout.owners->total()} : layout.owned;
    if (is_weight) layout.matrices = layout.layer->type->matrices(*layout.layer, placed, rank);
    if (is_weight && placed.grid.splits_inputs()) {
        layout.rows = layout.owned = placed.grid.neurons_of(rank);
        layout.columns = placed.grid.inputs_of(rank);
    }
    if (layout.matrices.empty()) layout.count = layout.rows.size() * layout.width();
    for (MatrixBlock& matrix : layout.matrices) {
        matrix.offset = layout.count;
        if (layout.layer->precision == Precision::float32) {
            matrix.order = matrix_order(backend, matrix.shape());
            matrix.count = matrix_floats(backend, matrix.shape());
        } else {
            // Plain rows, which a GPU can copy 16 bytes at a time.
            matrix.order = {round_up(matrix.columns.size(), 8), 0};
            matrix.count = matrix.rows.size() * matrix.order.width;
        }
        layout.count += matrix.count;
    }
}

/// Packing is a pass over memory, but without it each panel of each block has messages of its own.
bool needs_packing(std::span<const MatrixBlock> blocks, Index replicas) {
    constexpr Index least_message_floats = 4096;
    return std::any_of(blocks.begin(), blocks.end(), [&](const MatrixBlock& block) {
        const bool is_alone = blocks.size() == 1 && block.columns.size() <= block.order.width;
        return !is_alone && block.rows.size() * block.order.width < replicas * least_message_floats;
    });
}

/// Calls body(rows, this replica's part of them) for runs of `all` rows of that width.
template <class Body>
void for_each_band(Range all, Index width, const Butterfly& replicas, int replica,
                   BackendKind backend, Body body) {
    const Index step =
        round_up(divide_up(piece_floats(backend, replicas.members()), width), replicas.members());
    for (Index begin = all.begin; begin < all.end; begin += step) {
        const Range rows{begin, std::min(begin + step, all.end)};
        body(rows, replicas.slice(replica, rows.size()).shifted(begin));
    }
}

void share_among_replicas(ParameterLayout& layout, const Butterfly& replicas, int replica,
                          BackendKind backend) {
    layout.saved =
        even_part(layout.owned.size(), replicas.members(), replica).shifted(layout.owned.begin);
    if (replicas.members() == 1 || layout.rows.empty() || layout.columns.empty()) {
        layout.shard_floats = layout.count;
        return;
    }
    const auto next_place = [&](Index floats) {
        return Range{0, floats}.shifted(
            std::exchange(layout.shard_floats, layout.shard_floats + floats));
    };
    const std::vector<MatrixBlock> blocks = layout.blocks();
    if (needs_packing(blocks, replicas.members())) {
        const Index width = layout.columns.size();
        for_each_band(layout.rows, width, replicas, replica, backend, [&](Range rows, Range own) {
            layout.pieces.push_back({rows, width, next_place(own.size() * width)});
            for (const MatrixBlock& block : blocks) {
                const Range part = intersect(own, block.rows);
                const Index offset = layout.pieces.back().place.begin +
                                     (part.begin - own.begin) * width + block.columns.begin -
                                     layout.columns.begin;
                if (!part.empty())
                    layout.own_blocks.push_back({part, block.columns, offset, {width, 0}});
            }
        });
        // In the order of the blocks, as they are without packing.
        std::stable_sort(
            layout.own_blocks.begin(), layout.own_blocks.end(),
            [](const auto& a, const auto& b) { return a.columns.begin < b.columns.begin; });
        return;
    }
    // A replica has the same rows of all blocks that lie side by side, so that its rows are whole.
    Index widest = 1;
    for (const MatrixBlock& block : blocks) widest = std::max(widest, block.order.width);
    for (const MatrixBlock& block : blocks) {
        const Index width = block.order.width;
        for_each_band(block.rows, widest, replicas, replica, backend, [&](Range rows, Range own) {
            const MatrixOrder order{width, own.size() * width};
            if (!own.empty())
                layout.own_blocks.push_back({own, block.columns, layout.shard_floats, order});
            for (Index column = 0; column < block.columns.size(); column += width) {
                layout.pieces.push_back(
                    {rows, width, next_place(order.panel_floats),
                     block.offset + block.order.at(rows.begin - block.rows.begin, column)});
            }
        });
    }
}

}  // namespace

std::vector<ParameterLayout> lay_out_parameters(const Graph& graph, const Placement& placement,
                                                RankCoordinates coordinates, BackendKind backend) {
    std::vector<std::optional<std::size_t>> tied_layers(graph.layers.size());
    for (const GraphNode& layer : graph.layers) {
        if (layer.weights.tied_to) tied_layers[*layer.weights.tied_to] = layer.position;
    }
    std::vector<ParameterLayout> layouts;
    for (const GraphNode& layer : graph.layers) {
        const LayerPlacement& placed = placement.layers[layer.position];
        const std::optional<std::size_t> tied = tied_layers[layer.position];
        const bool is_here = placement.stage_of(layer.position) == coordinates.stage;
        for (const ParameterSpec& spec : layer.parameters) {
            const bool is_weight = &spec == layer.parameters.data() && !layer.weights.tied_to;
            ParameterLayout layout{layouts.size(), &layer, &spec,
                                   is_weight ? &placed.weight_owners() : &placed.owners};
            layout.columns = {0, layout.width()};
            layout.tied_layer = tied;
            if (is_weight && layer.rounds_factors && !spec.trained)
                layout.precision = layer.precision;
            if (is_here || (tied && placement.stage_of(*tied) == coordinates.stage))
                take_part(layout, placed, is_weight, coordinates.rank, backend);
            if (!is_here) layout.owned = {};
            share_among_replicas(layout, placement.over_replicas, coordinates.replica, backend);
            layouts.push_back(std::move(layout));
        }
    }
    return layouts;
}

std::vector<SectionPair> ParameterLayout::sections_of(std::span<const MatrixBlock> stored,
                                                      Range wanted) const {
    std::vector<SectionPair> list;
    const Index stride = columns.size();
    for (const MatrixBlock& block : stored) {
        const Range part = intersect(wanted, block.rows);
        if (part.empty() || block.columns.empty()) continue;
        const MatrixOrder order = block.order;
        const Index in_whole_panels = block.columns.size() / order.width * order.width;
        for (const Range run :
             {Range{0, in_whole_panels}, Range{in_whole_panels, block.columns.size()}}) {
            if (run.empty()) continue;
            const Index panel = std::min(order.width, run.size());
            const Position size{1, part.size(), run.size() / panel, panel};
            const Index column = block.columns.begin - columns.begin + run.begin;
            list.push_back(
                {{block.offset + order.at(part.begin - block.rows.begin, run.begin),
                  size,
                  {0, order.width, order.panel_floats, 1}},
                 {(part.begin - wanted.begin) * stride + column, size, {0, stride, panel, 1}}});
        }
    }
    return list;
}

std::vector<std::string> optimizer_array_names(const TrainOptions& train) {
    if (train.optimizer != Optimizer::sgd) return {"mean", "mean_square"};
    if (train.momentum != 0) return {"momentum"};
    return {};
}

}  // namespace ganglion
