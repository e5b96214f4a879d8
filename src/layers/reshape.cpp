// The same values in another shape. A rank reads the run of features that make up its channels, so
// its input and its output lie in memory in the same order.

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"
#include "job/validate.hpp"
#include "layers/op.hpp"
#include "partition/ghost_windows.hpp"

namespace ganglion {
namespace {

class ReshapeLayer final : public SpecLayer<Reshape> {
public:
    std::vector<LayerKey> keys() override { return {{"shape", &spec_.shape, true}}; }

    void resolve(GraphNode& layer, const ModelOutline& /*model*/) override {
        std::vector<Index> extents = spec_.shape;
        if (extents.empty() || extents.size() > 4 ||
            std::count(extents.begin(), extents.end(), -1) > 1)
            throw SettingError(layer.key("shape"),
                               "must have one to four numbers, of which one may be -1");
        Index rest = layer.input.size();
        for (const Index extent : extents) {
            if (extent == -1) continue;
            check_between(layer.key("shape"), extent, 1, size_limit);
            rest = rest % extent == 0 ? rest / extent : 0;
        }
        if (const auto open = std::find(extents.begin(), extents.end(), -1);
            open != extents.end() && rest > 0)
            *open = std::exchange(rest, 1);
        if (rest != 1) {
            throw SettingError(
                layer.key("shape"),
                fmt::format("is {}, which does not fit the {} of its input, {}",
                            fmt::join(spec_.shape, "x"), counted(layer.input.size(), "value"),
                            format_shape(layer.input)));
        }
        layer.output = Shape::of(extents);
    }

    LayerPlacement place(const GraphNode& layer, const PlacementRequest& request) const override {
        LayerPlacement placed;
        placed.owners = split_evenly(layer.output.channels, request.ranks);
        placed.writes = channel_layout(layer.output, Order::samples_last, placed.owners);
        Split features = placed.owners;
        for (Index& start : features.starts) start *= layer.output.pixels();
        placed.input().reads = split_layout(layer.input, features);
        placed.input().terms = terms_of(placed.input().reads);
        return placed;
    }

    std::unique_ptr<Op> make_op(const OpSetting& setting) const override {
        return std::make_unique<CopyOp>(setting);
    }

    std::vector<Index> inputs_of(const GraphNode& layer, Index neuron) const override {
        const Index pixels = layer.output.pixels();
        return indices_of(
            {leaves_of({neuron * pixels, (neuron + 1) * pixels}, layer.input.pixels())});
    }
};

}  // namespace

LayerRegistration reshape_type() { return LayerRegistration::of<ReshapeLayer>("reshape"); }

}  // namespace ganglion
