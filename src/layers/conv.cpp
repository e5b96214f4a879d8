// Convolution of a signal, an image or a volume.

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"
#include "layers/convolution.hpp"
#include "layers/window.hpp"
#include "partition/image_placement.hpp"

namespace ganglion {
namespace {

class ConvOp final : public ConvolutionOp {
public:
    ConvOp(const OpSetting& setting, const Convolution& convolution)
        : ConvolutionOp(setting, convolution, setting.placed.writes, setting.placed.bands) {}

    void forward(const View& input, const View& output) override {
        padded_ = pad(input);
        convolve(padded_, bias(weight().rows.size()), output);
    }

    void backward(const BackwardViews& views) override {
        apply_adjoint(views.delta, placed.input().terms, views.terms);
    }

    void parameter_gradients(const BackwardViews& views) override {
        find_weight_gradient(padded_, views.delta, bias_gradient());
    }

private:
    Image padded_;
};

class ConvLayer final : public SpecLayer<Conv> {
public:
    std::vector<LayerKey> keys() override {
        return {{"filters", &spec_.filters, true}, {"kernel", &spec_.kernel, true},
                {"stride", &spec_.stride},         {"padding", &spec_.padding},
                {"grain", &spec_.grain},           {"dilation", &spec_.dilation},
                {"groups", &spec_.groups},         {"padding_mode", &spec_.padding_mode}};
    }

    void resolve(GraphNode& layer, const ModelOutline& /*model*/) override {
        if (spec_.padding_mode > PaddingMode::circular)
            throw SettingError(
                layer.key("padding_mode"),
                "must be zeros or circular; for the others, put a pad layer before it");
        const SlidingWindow window =
            resolve_window(layer, spec_.kernel, spec_.stride, spec_.padding, spec_.dilation, true);
        if (spec_.padding != same_padding) layer.output = slide_over_input(layer, window);
        layer.output.channels = spec_.filters;
        check_size(layer.key("filters"), layer.output);
        resolve_products(layer, spec_.grain, spec_.filters);
        convolution_ = {layer.input,  layer.output, window,
                        spec_.groups, layer.grain,  spec_.padding_mode == PaddingMode::circular};
        convolution_.check_groups(layer);
        check_padded_input(layer);
        layer.split.has_grain_key = spec_.groups == 1;
        layer.split.can_split_rows = true;
        layer.fan_in = convolution_.taps();
        const float bound = default_bound(layer.fan_in);
        layer.parameters = {
            {"weight", convolution_.weight_shape(), random_values(layer, Purpose::weight, bound)}};
        add_bias(layer, {spec_.filters}, random_values(layer, Purpose::bias, bound));
    }

    LayerPlacement place(const GraphNode& layer, const PlacementRequest& request) const override {
        LayerPlacement placed;
        if (convolution_.splits_rows(request))
            placed.bands = split_leaves(layer.output.rows, 1, request.ranks);
        ConvolutionPlacement parts =
            placed.banded() ? convolution_.place_by_rows(input_bands(layer, request), placed.bands)
                            : convolution_.place_by_filters(request.ranks);
        placed.owners = std::move(parts.filters);
        placed.writes = std::move(parts.outputs);
        placed.input() = std::move(parts.inputs);
        placed.gradient_ghosts = std::move(parts.ghosts);
        return placed;
    }

    std::unique_ptr<Op> make_op(const OpSetting& setting) const override {
        return std::make_unique<ConvOp>(setting, convolution_);
    }

    std::vector<Index> inputs_of(const GraphNode& /*layer*/, Index neuron) const override {
        return indices_of({convolution_.channels_seen_by({neuron, neuron + 1})});
    }

private:
    void check_padded_input(const GraphNode& layer) const {
        const auto [rows, lines, columns] = convolution_.window.inputs(Region::of(layer.output));
        resized(layer.input, {rows.size(), lines.size(), columns.size()}, layer.key("padding"));
        const auto wraps_once = [](Range read, Index size) {
            return Range{-size, 2 * size}.contains(read);
        };
        const PerAxis sizes = sizes_of(layer.input);
        if (!convolution_.circular || (wraps_once(rows, sizes[0]) && wraps_once(lines, sizes[1]) &&
                                       wraps_once(columns, sizes[2])))
            return;
        throw SettingError(
            layer.key("padding"),
            fmt::format("is circular, and so must not be larger than its input of {}",
                        format_shape(layer.input)));
    }

    Convolution convolution_;
};

}  // namespace

LayerRegistration conv_type() { return LayerRegistration::of<ConvLayer>("conv"); }

}  // namespace ganglion
