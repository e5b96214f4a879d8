#include "partition/image_placement.hpp"

#include <bit>

#include "partition/sliding.hpp"
#include "partition/tree.hpp"

namespace ganglion {
namespace {

Layout band_layout(Shape shape, const Split& bands) {
    Layout layout{shape, Order::channels_last, std::vector<Boxes>(bands.ranks())};
    for (int rank = 0; rank < bands.ranks(); ++rank) {
        if (!bands.of(rank).empty())
            layout.boxes[rank] = {{{0, shape.channels}, bands.of(rank), {0, shape.columns}}};
    }
    return layout;
}

/// A layout of `shape` that has change(box) for each box of another.
template <class Change>
Layout mapped(const Layout& from, Shape shape, Change change) {
    Layout layout{shape, Order::channels_last, std::vector<Boxes>(from.ranks())};
    for (int rank = 0; rank < from.ranks(); ++rank) {
        for (const Box& box : from.boxes[rank]) layout.boxes[rank].push_back(change(box, rank));
    }
    return layout;
}

/// The bands in which a layer leaves its input gradient: those of the layer before, if it has any.
Split input_bands(const GraphNode& layer, const LayerPlacement* before, int ranks) {
    return before != nullptr && before->banded() ? before->bands
                                                 : split_leaves(layer.input.rows, 1, ranks);
}

/// An estimate of the busiest rank's time for a step of a few samples, in multiply-adds.
bool rows_are_cheaper(const GraphNode& layer, int ranks) {
    constexpr double samples = 8;
    constexpr double float_sent = 100;
    constexpr Index lanes = 16;  // fewer filters than this take as long
    const auto real = [](Index count) { return static_cast<double>(count); };
    const Shape out = layer.output;
    const double taps = real(layer.input.channels * layer.window.kernel.size());
    const auto work = [&](Index rows, Index filters) {
        return 3 * samples * taps * real(rows * out.columns) * real(round_up(filters, lanes));
    };
    const double input_row = samples * real(layer.input.channels * layer.input.columns);
    const double rounds =
        real(static_cast<Index>(std::bit_width(static_cast<unsigned>(ranks - 1))));
    const double by_rows = work(split_leaves(out.rows, 1, ranks).heaviest(), out.channels) +
                           float_sent * (2 * real(layer.window.kernel.rows - 1) * input_row +
                                         rounds * taps * real(out.channels));
    const double by_filters =
        work(out.rows, split_leaves(out.channels, layer.grain, ranks).heaviest()) +
        float_sent * 2 * real(layer.input.rows) * input_row;
    return ranks == 1 || by_rows <= by_filters;
}

}  // namespace

LayerPlacement place_conv(const GraphNode& layer, const LayerPlacement* before, int ranks,
                          ConvSplit split) {
    const Sliding down = Sliding::down(layer.window);
    const Sliding across = Sliding::across(layer.window);
    const auto outputs_for = [&](Range filters, Range rows) {
        return Box{filters, down.outputs(rows), across.outputs({0, layer.input.columns})};
    };
    LayerPlacement placed;
    placed.owners = split_leaves(layer.output.channels, layer.grain, ranks);
    if (split == ConvSplit::rows ||
        (split == ConvSplit::automatic && rows_are_cheaper(layer, ranks))) {
        placed.bands = split_leaves(layer.output.rows, 1, ranks);
        placed.writes = band_layout(layer.output, placed.bands);
        const Layout gradient = band_layout(layer.input, input_bands(layer, before, ranks));
        placed.input_gradient = terms_of(gradient);
        placed.backward_reads = mapped(gradient, layer.output, [&](const Box& box, int) {
            return outputs_for({0, layer.output.channels}, box.rows);
        });
    } else {
        placed.writes = channel_layout(layer.output, Order::channels_last, placed.owners);
        placed.input_gradient =
            subtree_terms(placed.owners, layer.grain, layer.input, Order::channels_last);
        placed.backward_reads = mapped(placed.writes, layer.output, [&](const Box& box, int) {
            return outputs_for(box.channels, {0, layer.input.rows});
        });
    }
    placed.reads = mapped(placed.writes, layer.input, [&](const Box& box, int) {
        return Box{{0, layer.input.channels}, down.inputs(box.rows), across.inputs(box.columns)};
    });
    return placed;
}

LayerPlacement place_by_channel(const GraphNode& layer, const LayerPlacement* before, int ranks,
                                ConvSplit split) {
    const Sliding down = Sliding::down(layer.window);
    LayerPlacement placed;
    placed.owners = before != nullptr ? before->owners : split_evenly(layer.input.channels, ranks);
    Layout gradient = channel_layout(layer.input, Order::channels_last, placed.owners);
    placed.writes = channel_layout(layer.output, Order::channels_last, placed.owners);
    if (before != nullptr ? before->banded() : layer.input.image && split != ConvSplit::filters) {
        const Split bands = input_bands(layer, before, ranks);
        for (const Index start : bands.starts)
            placed.bands.starts.push_back(
                std::min(divide_up(start, down.stride), layer.output.rows));
        placed.bands.starts.back() = layer.output.rows;
        gradient = band_layout(layer.input, bands);
        placed.writes = band_layout(layer.output, placed.bands);
    }
    // A rank that holds what it needs, and more, takes that as it is, so that nothing is copied.
    const auto needing = [](const Layout& held, int rank, Range channels, Range rows) {
        const Box need{channels, intersect(rows, {0, held.shape.rows}), {0, held.shape.columns}};
        const Boxes& own = held.boxes[rank];
        return !own.empty() && own[0].contains(need) ? own[0] : need;
    };
    placed.input_gradient = terms_of(gradient);
    placed.reads = mapped(placed.writes, layer.input, [&](const Box& box, int rank) {
        return needing(gradient, rank, box.channels, down.inputs(box.rows));
    });
    placed.backward_reads = mapped(gradient, layer.output, [&](const Box& box, int rank) {
        return needing(placed.writes, rank, box.channels, down.outputs(box.rows));
    });
    return placed;
}

}  // namespace ganglion
