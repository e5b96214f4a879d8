// The channels of several inputs, one after another.

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"
#include "layers/op.hpp"
#include "partition/image_placement.hpp"

namespace ganglion {
namespace {

/// The output channel at which an input starts.
Index first_channel(const GraphNode& layer, std::size_t which) {
    Index first = 0;
    for (const LayerInput& input : std::span(layer.inputs).first(which))
        first += input.shape.channels;
    return first;
}

class ConcatOp final : public Op {
public:
    using Op::Op;

    void forward(const View& /*input*/, const View& output) override {
        for (std::size_t which = 0; which < inputs.size(); ++which) {
            for (const Box& box : inputs[which].plan().boxes)
                program.copy(inputs[which].box(box), output.box(in_output(which, box)));
        }
    }

    void backward(const BackwardViews& views) override {
        for (const View& term : views.terms) {
            for (const Box& box : term.plan().boxes)
                program.copy(views.delta.box(in_output(views.which, box)), term.box(box));
        }
    }

private:
    Box in_output(std::size_t which, const Box& box) const {
        return {box.channels.shifted(first_channel(layer, which)), box.rows, box.columns};
    }
};

class ConcatLayer final : public SpecLayer<Concat> {
public:
    bool joins_inputs() const override { return true; }

    void resolve(GraphNode& layer, const ModelOutline& /*model*/) override {
        for (const LayerInput& other : layer.inputs) {
            if (other.shape.with_channels(layer.input.channels) == layer.input) continue;
            throw SettingError(
                layer.key("inputs"),
                fmt::format("may differ only in their channels, but {} is {} and {} is {}",
                            layer.inputs[0].name, format_shape(layer.input), other.name,
                            format_shape(other.shape)));
        }
        layer.output.channels = first_channel(layer, layer.inputs.size());
        check_size(layer.key("inputs"), layer.output);
    }

    /// It keeps the source's bands if there are any, and otherwise shares the channels out anew.
    LayerPlacement place(const GraphNode& layer, const PlacementRequest& request) const override {
        const LayerPlacement like = place_by_value(layer, request);
        LayerPlacement placed;
        placed.owners = split_evenly(layer.output.channels, request.ranks);
        placed.bands = like.bands;
        placed.writes = like.banded()
                            ? band_layout(layer.output, placed.bands)
                            : channel_layout(layer.output, like.writes.order, placed.owners);
        placed.inputs.clear();
        Index first = 0;
        for (const LayerInput& input : layer.inputs) {
            Split channels = placed.owners;
            for (Index& start : channels.starts)
                start = std::clamp<Index>(start - first, 0, input.shape.channels);
            const Layout reads = like.banded()
                                     ? band_layout(input.shape, placed.bands)
                                     : channel_layout(input.shape, like.writes.order, channels);
            placed.inputs.push_back({reads, terms_of(reads), {}});
            first += input.shape.channels;
        }
        return placed;
    }

    std::unique_ptr<Op> make_op(const OpSetting& setting) const override {
        return std::make_unique<ConcatOp>(setting);
    }
};

}  // namespace

LayerRegistration concat_type() { return LayerRegistration::of<ConcatLayer>("concat"); }

}  // namespace ganglion
