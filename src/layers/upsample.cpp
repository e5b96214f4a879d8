// Upsampling by whole factors, to the nearest value or linearly along each axis.

#include <ganglion/error.hpp>

#include "layers/op.hpp"
#include "layers/resampling.hpp"
#include "layers/window.hpp"
#include "partition/image_placement.hpp"

namespace ganglion {
namespace {

/// The taps of the point `numerator / denominator` between `size` values.
std::vector<Tap> linear_taps(Index numerator, Index denominator, Index size) {
    numerator = std::clamp<Index>(numerator, 0, (size - 1) * denominator);
    const Index left = numerator / denominator;
    const Index rest = numerator % denominator;
    if (rest == 0) return {{left}};
    const auto share = [=](Index part) {
        return static_cast<float>(static_cast<double>(part) / static_cast<double>(denominator));
    };
    return {{left, share(denominator - rest)}, {left + 1, share(rest)}};
}

AxisRule upsampled(const Upsample& spec, Index size, Index scale) {
    if (spec.mode == Interpolation::nearest)
        return [=](Index to) { return std::vector<Tap>{{to / scale}}; };
    if (spec.align_corners) {
        return [=](Index to) {
            return linear_taps(to * (size - 1), std::max<Index>(size * scale - 1, 1), size);
        };
    }
    // The centre of an output, in units of inputs, is (to + 1/2) / scale - 1/2.
    return [=](Index to) { return linear_taps(2 * to + 1 - scale, 2 * scale, size); };
}

class UpsampleLayer final : public SpecLayer<Upsample> {
public:
    std::vector<LayerKey> keys() override {
        return {{"scale", &spec_.scale},
                {"mode", &spec_.mode},
                {"align_corners", &spec_.align_corners}};
    }

    void resolve(GraphNode& layer, const ModelOutline& /*model*/) override {
        if (spec_.align_corners && spec_.mode != Interpolation::linear)
            throw SettingError(layer.key("align_corners"),
                               "has no effect without mode = \"linear\"");
        const PerAxis scales = resolve_extent(layer, "scale", spec_.scale, 1);
        const PerAxis in = sizes_of(layer.input);
        const PerAxis out{in[0] * scales[0], in[1] * scales[1], in[2] * scales[2]};
        layer.output = resized(layer.input, out, layer.key("scale"));
        const auto rule = [&](std::size_t i) { return upsampled(spec_, in[i], scales[i]); };
        rules_ = {rule(0), rule(1), rule(2)};
        adjoint_ = {adjoint_of(rule(0), out[0]), adjoint_of(rule(1), out[1]),
                    adjoint_of(rule(2), out[2])};
    }

    LayerPlacement place(const GraphNode& layer, const PlacementRequest& request) const override {
        const auto reach = [](const AxisRule& rule) {
            return [&rule](Range rows) {
                return Range{rule(rows.begin).front().from, rule(rows.end - 1).back().from + 1};
            };
        };
        const Index scale = layer.output.rows / layer.input.rows;
        return place_by_channel(
            layer, request,
            {reach(rules_.rows), reach(adjoint_.rows), [=](Index row) { return row * scale; }});
    }

    std::unique_ptr<Op> make_op(const OpSetting& setting) const override {
        return make_resampling_op(setting, rules_, adjoint_);
    }

private:
    Resampling rules_;
    Resampling adjoint_;
};

}  // namespace

LayerRegistration upsample_type() { return LayerRegistration::of<UpsampleLayer>("upsample"); }

}  // namespace ganglion
