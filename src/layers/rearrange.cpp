// Layers that move a sample's values about: `rearrange`, and `patches` as one case of it. Each is a
// list of links from inputs to outputs, and both passes add up the values along their links.

#include <bit>
#include <set>

#include "base/text.hpp"
#include "job/validate.hpp"
#include "layers/op.hpp"

namespace ganglion {
namespace {

/// A rank lists its links in tables, which take memory in proportion.
constexpr Index link_limit = Index{1} << 27;

/// The input or the output. Its values go by position, channel and pixel, and lie in memory as
/// [channel][pixel][sample][position].
struct LinkedSide {
    Shape shape;
    Index positions = 1;

    Index row(Index value) const { return value % shape.size(); }
    Index channel(Index value) const { return row(value) / shape.pixels(); }
    Index position(Index value) const { return value / shape.size(); }
};

/// If the links are the same at each position, these are those of one, and each token counts as a
/// sample.
struct Links {
    Rearrange spec;
    std::array<LinkedSide, 2> sides;  ///< the input and the output

    /// Calls body({input value, output value}) for each link, in the order of the outputs.
    template <class Body>
    void for_each(Body body) const {
        const Index terms = product(std::span(spec.sizes).last(spec.summed));
        std::vector<Index> place(spec.sizes.size());
        for (Index link = 0, count = product(spec.sizes), from = spec.offset; link < count;
             ++link) {
            body(std::array{from, link / terms});
            for (std::size_t axis = place.size(); axis-- > 0;) {
                from += spec.strides[axis];
                if (++place[axis] < spec.sizes[axis]) break;
                from -= std::exchange(place[axis], 0) * spec.strides[axis];
            }
        }
    }

    /// For each rank, the channels of the other side that its own channels of side `own` are linked
    /// to.
    Layout needed(std::size_t own, const Split& owners) const {
        const LinkedSide& other = sides.at(1 - own);
        std::vector<Range> of_channel(sides.at(own).shape.channels);
        const auto extend = [](Range& range, Range more) {
            if (!more.empty())
                range = range.empty() ? more
                                      : Range{std::min(range.begin, more.begin),
                                              std::max(range.end, more.end)};
        };
        for_each([&](std::array<Index, 2> ends) {
            extend(of_channel[sides.at(own).channel(ends.at(own))],
                   Range{0, 1}.shifted(other.channel(ends.at(1 - own))));
        });
        Layout layout{other.shape, Order::samples_last, std::vector<Boxes>(owners.ranks())};
        for (int rank = 0; rank < owners.ranks(); ++rank) {
            Range all;
            for (Index channel = owners.of(rank).begin; channel < owners.of(rank).end; ++channel)
                extend(all, of_channel[channel]);
            if (!all.empty())
                layout.boxes[rank] = {{all, {0, other.shape.rows}, {0, other.shape.columns}}};
        }
        return layout;
    }
};

class RearrangeOp final : public Op {
public:
    RearrangeOp(const OpSetting& setting, const Links& links) : Op(setting), links_(links) {}

    void forward(const View& input, const View& output) override { add_sums(input, output, 1); }
    void backward(const BackwardViews& views) override {
        const View delta = program.fetch(placed.gradient_ghosts, views.delta);
        for (const View& term : views.terms) add_sums(delta, term, 0);
    }

private:
    /// `to` is of side number `own`, and `from` of the other.
    void add_sums(const View& from, const View& to, std::size_t own) {
        if (to.size() == 0) return;
        if (from.size() >= 0x7F000000)  // so that no place has the bits of a NaN
            throw InputError(fmt::format(
                "layer {} has too many values on one rank; lower run.microbatch", layer.name));
        const LinkedSide& side = links_.sides.at(own);
        const LinkedSide& other = links_.sides.at(1 - own);
        const Range rows = features_of(to.plan().boxes, side.shape);
        const Index first_row =
            from.size() > 0 ? features_of(from.plan().boxes, other.shape).begin : 0;
        std::vector<std::int32_t> counts(rows.size() * side.positions);
        const auto for_own_links = [&](auto body) {
            links_.for_each([&](std::array<Index, 2> ends) {
                const Index value = ends.at(own);
                if (rows.contains(side.row(value)))
                    body((side.row(value) - rows.begin) * side.positions + side.position(value),
                         ends.at(1 - own));
            });
        };
        for_own_links([&](Index entry, Index /*source*/) { ++counts[entry]; });
        const Index width = std::max(1, *std::max_element(counts.begin(), counts.end()));
        std::vector<float> table(counts.size() * width);
        std::fill(counts.begin(), counts.end(), 0);
        for_own_links([&](Index entry, Index source) {
            const Index place =
                (other.row(source) - first_row) * from.plan().samples + other.position(source);
            table[entry * width + counts[entry]++] =
                std::bit_cast<float>(static_cast<std::int32_t>(place + 1));
        });
        program.add(Map{rows.size(), to.plan().samples,
                        SumListed{program.constants(table), width, from, other.positions, to,
                                  static_cast<std::uint32_t>(side.positions), to.plan().samples}});
    }

    const Links& links_;
};

/// The lowest and the highest input that some axes reach from an offset.
std::pair<Index, Index> reach_of(const Rearrange& spec, std::size_t first_axis) {
    std::pair reach{spec.offset, spec.offset};
    for (std::size_t axis = first_axis; axis < spec.sizes.size(); ++axis)
        (spec.strides[axis] < 0 ? reach.first : reach.second) +=
            (spec.sizes[axis] - 1) * spec.strides[axis];
    return reach;
}

template <class Spec>
class LinkedLayer : public SpecLayer<Spec> {
public:
    LayerPlacement place(const GraphNode& layer, const PlacementRequest& request) const final {
        const LayerPlacement* source = request.source;
        const Split inputs = source != nullptr && !source->banded()
                                 ? source->owners
                                 : split_evenly(layer.input.channels, request.ranks);
        LayerPlacement placed;
        placed.owners = layer.output.channels == layer.input.channels
                            ? inputs
                            : split_leaves(layer.output.channels, layer.grain, request.ranks);
        placed.writes = channel_layout(layer.output, Order::samples_last, placed.owners);
        placed.input().reads = links_.needed(1, placed.owners);
        placed.input().terms = terms_of(channel_layout(layer.input, Order::samples_last, inputs));
        placed.gradient_ghosts = ExchangeRoute::copy(placed.writes, links_.needed(0, inputs));
        return placed;
    }
    std::unique_ptr<Op> make_op(const OpSetting& setting) const final {
        return std::make_unique<RearrangeOp>(setting, links_);
    }

    std::vector<Index> inputs_of(const GraphNode& /*layer*/, Index neuron) const final {
        std::set<Index> channels;
        links_.for_each([&](std::array<Index, 2> ends) {
            if (links_.sides[1].channel(ends[1]) == neuron)
                channels.insert(links_.sides[0].channel(ends[0]));
        });
        return {channels.begin(), channels.end()};
    }

protected:
    /// `spec` must have its shape, and fit the input.
    void link(GraphNode& layer, Rearrange spec) {
        const Index positions = layer.positions;
        layer.output = spec.sequence ? Shape(spec.shape[1]) : Shape::of(spec.shape);
        layer.positions = spec.sequence ? spec.shape[0] : 0;
        layer.grain = default_grain(layer.output.channels);
        layer.split.column_parallel = false;
        const auto [low, high] = reach_of(spec, 1);
        const bool is_at_each =
            positions > 0 && layer.positions == positions && std::ssize(spec.sizes) > spec.summed &&
            spec.sizes[0] == positions && spec.strides[0] == layer.input.size() && low >= 0 &&
            high < layer.input.size();
        layer.sequence.fixes_length = !is_at_each && (positions > 0 || layer.positions > 0);
        if (is_at_each) spec.sizes[0] = 1;
        if (product(spec.sizes) > link_limit)
            throw SettingError(
                layer.key("type"),
                fmt::format("moves {} values of a sample, past the limit of {}",
                            format_count(product(spec.sizes)), format_count(link_limit)));
        links_ = {spec,
                  {{{layer.input, is_at_each ? 1 : std::max<Index>(positions, 1)},
                    {layer.output, is_at_each ? 1 : layer.columns()}}}};
    }

private:
    Links links_;
};

class RearrangeLayer final : public LinkedLayer<Rearrange> {
public:
    std::vector<LayerKey> keys() override {
        return {{"sizes", &spec_.sizes, true}, {"strides", &spec_.strides, true},
                {"offset", &spec_.offset},     {"summed", &spec_.summed},
                {"shape", &spec_.shape},       {"sequence", &spec_.sequence}};
    }

    void resolve(GraphNode& layer, const ModelOutline& /*model*/) override {
        const Index axes = std::ssize(spec_.sizes);
        if (axes == 0 || axes > 16 || spec_.strides.size() != spec_.sizes.size())
            throw SettingError(layer.key("strides"),
                               "must have one number for each of 1 to 16 sizes");
        for (Index axis = 0, count = 1; axis < axes; count *= spec_.sizes[axis++]) {
            check_between(layer.key("sizes"), spec_.sizes[axis], 1, size_limit / count);
            check_between(layer.key("strides"), spec_.strides[axis], -size_limit, size_limit);
        }
        check_between(layer.key("offset"), spec_.offset, 0, size_limit);
        check_between(layer.key("summed"), spec_.summed, 0, axes);
        const Index inputs = layer.input.size() * layer.columns();
        if (const auto [low, high] = reach_of(spec_, 0); low < 0 || high >= inputs)
            throw SettingError(
                layer.key("strides"),
                fmt::format("reach from value {} to {}, but its input has the values 0 to {}", low,
                            high, inputs - 1));

        const std::span kept = std::span(spec_.sizes).first(axes - spec_.summed);
        if (spec_.shape.empty())
            spec_.shape =
                kept.empty() ? std::vector<Index>{1} : std::vector(kept.begin(), kept.end());
        if (checked_shape(layer.key("shape"), spec_.shape).size() != product(kept))
            throw SettingError(layer.key("shape"), fmt::format("must have {}, as its sizes do",
                                                               counted(product(kept), "value")));
        if (spec_.sequence && spec_.shape.size() != 2)
            throw SettingError(layer.key("shape"), "must be [positions, features], for a sequence");
        link(layer, spec_);
    }
};

class PatchesLayer final : public LinkedLayer<Patches> {
public:
    std::vector<LayerKey> keys() override { return {{"size", &spec_.size}}; }

    void resolve(GraphNode& layer, const ModelOutline& /*model*/) override {
        require_image(layer);
        const Shape in = layer.input;
        const Index size = spec_.size;
        const Index width = in.axes == 1 ? 1 : size;
        check_between(layer.key("size"), size, 1, in.axes == 3 ? 1 : size_limit);
        if (in.rows % size != 0 || in.columns % width != 0)
            throw SettingError(
                layer.key("size"),
                fmt::format("is {}, which does not divide the sides of its input, {}", size,
                            format_shape(in)));
        link(layer, {.sizes = {in.rows / size, in.columns / width, in.channels, size, width},
                     .strides = {size * in.columns, width, in.pixels(), in.columns, 1},
                     .shape = {in.pixels() / (size * width), in.channels * size * width},
                     .sequence = true});
    }
};

}  // namespace

LayerRegistration rearrange_type() { return LayerRegistration::of<RearrangeLayer>("rearrange"); }
LayerRegistration patches_type() { return LayerRegistration::of<PatchesLayer>("patches"); }

}  // namespace ganglion
