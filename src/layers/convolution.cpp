// A convolution's geometry and placement. convolution_op.cpp has its work.

#include "layers/convolution.hpp"

#include <bit>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"
#include "job/validate.hpp"
#include "layers/window.hpp"
#include "partition/image_placement.hpp"

namespace ganglion {
namespace {

Index wrapped(Index index, Index size) { return (index % size + size) % size; }

AxisRule padded_with_zeros(Index size) {
    return [=](Index to) {
        return Range{0, size}.contains(to) ? std::vector<Tap>{{to}} : std::vector<Tap>{};
    };
}

AxisRule wrapped_round(Index size) {
    return [=](Index to) { return std::vector<Tap>{{wrapped(to, size)}}; };
}

/// On a circle, windows start only at multiples of the greatest common divisor of the stride and
/// the size. Each such place gets the sum of the outputs whose windows start there.
AxisRule gathered_round(Index stride, Index size, Index outputs) {
    const Index places = size / std::gcd(stride, size);
    const Index step = stride / std::gcd(stride, size);
    return [=](Index to) {
        std::vector<Tap> taps;
        for (Index place = wrapped(to, places); place < outputs * step; place += places) {
            if (place % step == 0) taps.push_back({place / step});
        }
        return taps;
    };
}

}  // namespace

void resolve_products(GraphNode& layer, std::optional<Index>& grain, Index filters) {
    // A layer with few filters has a large image, and is split by its rows.
    constexpr Index fewest_in_a_long_leaf = 64;
    if (layer.is_in_bfloat16())
        grain = grain.value_or(round_up(long_leaf(filters), fewest_in_a_long_leaf));
    layer.resolve_grain(grain, filters);
    layer.round_products();
}

std::vector<Index> Convolution::weight_shape() const {
    std::vector<Index> shape =
        listed({window.rows.kernel, window.lines.kernel, window.columns.kernel}, input);
    shape.insert(shape.begin(), {output.channels, input.channels / groups});
    return shape;
}

void Convolution::check_groups(const GraphNode& layer) const {
    check_between(layer.key("groups"), groups, 1, size_limit);
    if (input.channels % groups == 0 && output.channels % groups == 0) return;
    throw SettingError(
        layer.key("groups"),
        fmt::format(
            "is {}, which must divide the channels of both its input, {}, and its output, {}",
            groups, format_shape(layer.input), format_shape(layer.output)));
}

Resampling Convolution::input_padding() const {
    const auto rule = circular ? wrapped_round : padded_with_zeros;
    return {rule(input.rows), rule(input.lines), rule(input.line_length())};
}

SlidingWindow Convolution::adjoint_window() const {
    SlidingWindow adjoint = window;
    if (!circular) return adjoint;
    adjoint.rows.stride = std::gcd(window.rows.stride, input.rows);
    adjoint.lines.stride = std::gcd(window.lines.stride, input.lines);
    adjoint.columns.stride = std::gcd(window.columns.stride, input.line_length());
    return adjoint;
}

Resampling Convolution::output_padding() const {
    const auto rule = [&](const Sliding& axis, std::size_t i) {
        const Index outputs = sizes_of(output)[i];
        return circular ? gathered_round(axis.stride, sizes_of(input)[i], outputs)
                        : padded_with_zeros(outputs);
    };
    return {rule(window.rows, 0), rule(window.lines, 1), rule(window.columns, 2)};
}

/// Ranks own whole leaves of filters, or whole groups.
Split Convolution::split_filters(int ranks) const {
    return groups == 1 ? split_leaves(output.channels, grain, ranks)
                       : split_evenly(output.channels, ranks, output.channels / groups);
}

/// Under "auto", compares the busiest rank's time for a step of a few samples, in multiply-adds.
bool Convolution::splits_rows(const PlacementRequest& request) const {
    const ConvSplit asked = request.run.conv_split;
    if (asked != ConvSplit::automatic) return asked == ConvSplit::rows;
    constexpr double samples = 8;
    constexpr double float_sent = 100;
    constexpr Index lanes = 16;  // fewer filters than this take as long
    const auto real = [](Index count) { return static_cast<double>(count); };
    const int ranks = request.ranks;
    const auto work = [&](Index rows, Index filters) {
        return 3 * samples * real(taps()) * real(rows * output.columns) *
               real(round_up(filters, lanes));
    };
    const double input_row = samples * real(input.channels * input.columns);
    const double rounds = std::bit_width(static_cast<unsigned>(ranks - 1));
    const double by_rows = work(split_leaves(output.rows, 1, ranks).heaviest(), output.channels) +
                           float_sent * (2 * real(window.rows.span() - 1) * input_row +
                                         rounds * real(taps()) * real(output.channels));
    const double by_filters =
        work(output.rows, split_filters(ranks).heaviest()) +
        float_sent * 2 * real(input.rows) * input_row / real(std::min<Index>(groups, ranks));
    return ranks == 1 || by_rows <= by_filters;
}

/// The boxes that give a rank a region of an image. `rows` pads its rows, if that takes a copy.
Boxes Convolution::boxes_to_read(Shape shape, Range channels, const Region& region,
                                 const AxisRule& rows) const {
    if (!pads_by_copying()) return {{channels, region.rows, region.columns}};
    Boxes boxes;
    for (const Range run : sources_of(rows, region.rows))
        boxes.push_back({channels, run, {0, shape.columns}});
    return boxes;
}

/// `summed` is the part of the input for which each rank computes terms of the adjoint.
void Convolution::plan_reads(ConvolutionPlacement& placed, const Layout& summed,
                             bool all_filters) const {
    const int ranks = summed.ranks();
    placed.inputs.reads = {input, Order::channels_last, std::vector<Boxes>(ranks)};
    Layout ghosts{output, Order::channels_last, std::vector<Boxes>(ranks)};
    for (int rank = 0; rank < ranks; ++rank) {
        const Range filters = all_filters ? Range{0, output.channels} : placed.filters.of(rank);
        for (const Box& box : placed.outputs.boxes[rank]) {
            placed.inputs.reads.boxes[rank] = boxes_to_read(
                input, channels_seen_by(filters),
                window.inputs(Region::of(output).with_rows(box.rows)), input_padding().rows);
        }
        for (const Box& box : summed.boxes[rank]) {
            ghosts.boxes[rank] = boxes_to_read(
                output, filters, adjoint_window().outputs(Region::of(input).with_rows(box.rows)),
                output_padding().rows);
        }
    }
    placed.ghosts = ExchangeRoute::copy(placed.outputs, ghosts);
}

ConvolutionPlacement Convolution::place_by_rows(const Split& input_bands,
                                                const Split& output_bands) const {
    const Layout summed = band_layout(input, input_bands);
    ConvolutionPlacement placed{split_filters(input_bands.ranks()),
                                band_layout(output, output_bands),
                                {{}, terms_of(summed), {}},
                                {}};
    plan_reads(placed, summed, true);
    return placed;
}

ConvolutionPlacement Convolution::place_by_filters(int ranks) const {
    const Split filters = split_filters(ranks);
    ConvolutionPlacement placed{
        filters, channel_layout(output, Order::channels_last, filters), {}, {}};
    const Layout summed = map_boxes(placed.outputs, input, [&](const Box& box, int) {
        return Box{channels_seen_by(box.channels), {0, input.rows}, {0, input.columns}};
    });
    std::vector<SumPart> parts(ranks);
    for (int rank = 0; rank < ranks; ++rank) parts[rank] = {{0, input.size()}, filters.of(rank)};
    placed.inputs.terms =
        groups > 1 ? terms_of(summed)
                   : subtree_terms(parts, output.channels, grain, input, Order::channels_last);
    plan_reads(placed, summed, false);
    return placed;
}

Range Convolution::channels_seen_by(Range filters) const {
    const Range seen = leaves_of(filters, output.channels / groups);
    return {seen.begin * (input.channels / groups), seen.end * (input.channels / groups)};
}

}  // namespace ganglion
