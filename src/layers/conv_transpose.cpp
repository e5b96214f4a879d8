// Transposed convolution. Its forward pass is the adjoint of a convolution from its output to its
// input, and its backward pass is that convolution itself.

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"
#include "layers/convolution.hpp"
#include "layers/split_sums.hpp"
#include "layers/window.hpp"
#include "partition/image_placement.hpp"
#include "program/edges.hpp"

namespace ganglion {
namespace {

class ConvTransposeOp final : public ConvolutionOp {
public:
    ConvTransposeOp(const OpSetting& setting, const Convolution& convolution)
        : ConvolutionOp(setting, convolution, setting.placed.input().reads,
                        setting.placed.input_bands) {}

    void forward(const View& input, const View& output) override {
        const View sums = has_bias() ? program.unrounded(output) : output;
        const Views terms = make_terms(program, placed.output, sums);
        apply_adjoint(input, placed.output.terms, terms);
        add_terms(program, placed.output.edge, terms, sums);
        if (has_bias() && channels_ > 0)
            program.add(Map{output.size() / channels_, channels_,
                            AddBias{sums, bias(channels_), output, channels_, true}});
    }

    void backward(const BackwardViews& views) override {
        const Image delta = padded_delta(views);
        for (const View& term : views.terms)
            convolve(delta, program.zeros(weight().rows.size()), term);
    }

    void parameter_gradients(const BackwardViews& views) override {
        find_weight_gradient(padded_delta(views), views.input);
        if (has_bias())
            sum_each_channel(program, {placed.bands, layer.output.rows}, views.delta,
                             bias_gradient());
    }

private:
    Image padded_delta(const BackwardViews& views) {
        if (!padded_) padded_ = pad(gather_input(program, placed.output, views.delta));
        return *padded_;
    }

    Index channels_ = placed.banded() ? layer.output.channels : placed.owners.of(rank).size();
    std::optional<Image> padded_;
};

class ConvTransposeLayer final : public SpecLayer<ConvTranspose> {
public:
    std::vector<LayerKey> keys() override {
        return {{"filters", &spec_.filters, true},
                {"kernel", &spec_.kernel, true},
                {"stride", &spec_.stride},
                {"padding", &spec_.padding},
                {"output_padding", &spec_.output_padding},
                {"dilation", &spec_.dilation},
                {"groups", &spec_.groups},
                {"grain", &spec_.grain}};
    }

    void resolve(GraphNode& layer, const ModelOutline& /*model*/) override {
        const SlidingWindow window =
            resolve_window(layer, spec_.kernel, spec_.stride, spec_.padding, spec_.dilation, false);
        layer.output = resized(layer.input, output_sizes(layer, window), layer.key("stride"))
                           .with_channels(spec_.filters);
        check_size(layer.key("filters"), layer.output);
        resolve_products(layer, spec_.grain, layer.input.channels);
        convolution_ = {layer.output, layer.input, window, spec_.groups, layer.grain};
        convolution_.check_groups(layer);
        layer.split.has_grain_key = false;
        layer.split.can_split_rows = true;
        layer.weights.transposed_groups = spec_.groups;
        layer.fan_in = divide_up(layer.input.channels / spec_.groups * window.area(),
                                 window.rows.stride * window.lines.stride * window.columns.stride);
        const float bound = default_bound(convolution_.taps());
        layer.parameters = {
            {"weight", convolution_.weight_shape(), random_values(layer, Purpose::weight, bound)}};
        add_bias(layer, {spec_.filters}, random_values(layer, Purpose::bias, bound));
    }

    LayerPlacement place(const GraphNode& layer, const PlacementRequest& request) const override {
        LayerPlacement placed;
        placed.owners = split_evenly(spec_.filters, request.ranks,
                                     spec_.groups > 1 ? spec_.filters / spec_.groups : 1);
        ConvolutionPlacement parts;
        if (convolution_.splits_rows(request)) {
            placed.bands = split_leaves(layer.output.rows, 1, request.ranks);
            placed.input_bands = input_bands(layer, request);
            placed.writes = band_layout(layer.output, placed.bands);
            parts = convolution_.place_by_rows(placed.bands, placed.input_bands);
        } else {
            placed.writes = channel_layout(layer.output, Order::channels_last, placed.owners);
            parts = convolution_.place_by_filters(request.ranks);
        }
        placed.transposed_owners = std::move(parts.filters);
        placed.input() = {parts.outputs, terms_of(parts.outputs), {}};
        placed.gradient_ghosts = std::move(parts.ghosts);
        placed.output = std::move(parts.inputs);
        placed.output.connect(placed.writes);
        return placed;
    }

    std::unique_ptr<Op> make_op(const OpSetting& setting) const override {
        return std::make_unique<ConvTransposeOp>(setting, convolution_);
    }

    std::vector<Index> inputs_of(const GraphNode& layer, Index neuron) const override {
        return indices_of({layer.weights_of(neuron).rows});
    }

private:
    PerAxis output_sizes(const GraphNode& layer, const SlidingWindow& window) {
        const PerAxis extra = resolve_extent(layer, "output_padding", spec_.output_padding, 0);
        const std::array axes{window.rows, window.lines, window.columns};
        PerAxis sizes = sizes_of(layer.input);
        for (std::size_t i = 0; i < axes.size(); ++i) {
            if (extra[i] >= std::max(axes[i].stride, axes[i].dilation))
                throw SettingError(layer.key("output_padding"),
                                   "must be less than the stride or the dilation");
            sizes[i] =
                (sizes[i] - 1) * axes[i].stride + axes[i].span() - 2 * axes[i].padding + extra[i];
            if (sizes[i] < 1)
                throw SettingError(layer.key("padding"),
                                   fmt::format("leaves no output from its input of {}",
                                               format_shape(layer.input)));
        }
        return sizes;
    }

    Convolution convolution_;
};

}  // namespace

LayerRegistration conv_transpose_type() {
    return LayerRegistration::of<ConvTransposeLayer>("conv_transpose");
}

}  // namespace ganglion
