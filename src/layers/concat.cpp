// The channels of several inputs, one after another.

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"
#include "job/validate.hpp"
#include "layers/op.hpp"
#include "partition/image_placement.hpp"

namespace ganglion {
namespace {

/// Where an input's channels lie in the output. Each of the output's groups has an equal run of
/// them.
struct InputRuns {
    InputRuns(const GraphNode& layer, std::size_t which, Index groups)
        : length(layer.inputs[which].shape.channels / groups),
          stride(layer.output.channels / groups) {
        for (const LayerInput& input : std::span(layer.inputs).first(which))
            first += input.shape.channels / groups;
    }

    /// How many of the input's channels come before an output channel.
    Index before(Index channel) const {
        return channel / stride * length + std::clamp<Index>(channel % stride - first, 0, length);
    }

    /// Calls body(part, its box in the output) for each part of a box that lies in one run.
    template <class Body>
    void for_each_part(const Box& box, Body body) const {
        for (Index group = box.channels.begin / length; group * length < box.channels.end;
             ++group) {
            const Range own = intersect(Range{0, length}.shifted(group * length), box.channels);
            body(Box{own, box.rows, box.columns},
                 Box{own.shifted(group * (stride - length) + first), box.rows, box.columns});
        }
    }

    Index length;
    Index stride;
    Index first = 0;
};

class ConcatOp final : public Op {
public:
    ConcatOp(const OpSetting& setting, Index groups) : Op(setting), groups_(groups) {}

    void forward(const View& /*input*/, const View& output) override {
        for (std::size_t which = 0; which < inputs.size(); ++which) {
            for (const Box& box : inputs[which].plan().boxes) {
                InputRuns(layer, which, groups_)
                    .for_each_part(box, [&](const Box& part, const Box& place) {
                        program.copy(inputs[which].box(part), output.box(place));
                    });
            }
        }
    }

    void backward(const BackwardViews& views) override {
        for (const View& term : views.terms) {
            for (const Box& box : term.plan().boxes) {
                InputRuns(layer, views.which, groups_)
                    .for_each_part(box, [&](const Box& part, const Box& place) {
                        program.copy(views.delta.box(place), term.box(part));
                    });
            }
        }
    }

private:
    Index groups_;
};

class ConcatLayer final : public SpecLayer<Concat> {
public:
    std::vector<LayerKey> keys() override { return {{"groups", &spec_.groups}}; }
    bool joins_inputs() const override { return true; }

    void resolve(GraphNode& layer, const ModelOutline& /*model*/) override {
        check_between(layer.key("groups"), groups(), 1, size_limit);
        layer.output.channels = 0;
        for (const LayerInput& other : layer.inputs) {
            layer.output.channels += other.shape.channels;
            if (other.shape.channels % groups() != 0) {
                throw SettingError(layer.key("groups"),
                                   fmt::format("is {}, which does not divide the {} channels of {}",
                                               groups(), other.shape.channels, other.name));
            }
            if (other.shape.with_channels(layer.input.channels) == layer.input) continue;
            throw SettingError(
                layer.key("inputs"),
                fmt::format("may differ only in their channels, but {} is {} and {} is {}",
                            layer.inputs[0].name, format_shape(layer.input), other.name,
                            format_shape(other.shape)));
        }

        check_size(layer.key("inputs"), layer.output);
    }

    /// It keeps the source's bands if there are any, and otherwise shares the channels out anew.
    /// Groups stay where the first input has them.
    LayerPlacement place(const GraphNode& layer, const PlacementRequest& request) const override {
        const LayerPlacement like = place_by_value(layer, request);
        LayerPlacement placed;
        placed.owners = split_evenly(layer.output.channels, request.ranks);
        if (const InputRuns runs(layer, 0, groups());
            groups() > 1 && like.owners.total() == layer.input.channels) {
            placed.owners = like.owners;
            for (Index& start : placed.owners.starts) start = start / runs.length * runs.stride;
        }
        placed.bands = like.bands;
        placed.writes = like.banded()
                            ? band_layout(layer.output, placed.bands)
                            : channel_layout(layer.output, like.writes.order, placed.owners);
        placed.inputs.clear();
        for (std::size_t which = 0; which < layer.inputs.size(); ++which) {
            const LayerInput& input = layer.inputs[which];
            const InputRuns runs(layer, which, groups());
            Split channels = placed.owners;
            for (Index& start : channels.starts) start = runs.before(start);
            const Layout reads = like.banded()
                                     ? band_layout(input.shape, placed.bands)
                                     : channel_layout(input.shape, like.writes.order, channels);
            placed.inputs.push_back({reads, terms_of(reads), {}});
        }
        return placed;
    }

    std::unique_ptr<Op> make_op(const OpSetting& setting) const override {
        return std::make_unique<ConcatOp>(setting, groups());
    }

private:
    Index groups() const { return spec_.groups.value_or(1); }
};

}  // namespace

LayerRegistration concat_type() { return LayerRegistration::of<ConcatLayer>("concat"); }

}  // namespace ganglion
