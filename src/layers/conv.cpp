// Convolution. A rank computes either its band of rows with every filter, or its filters on the
// whole image.

#include <bit>

#include "backend/activation.hpp"
#include "layers/op.hpp"
#include "layers/split_sums.hpp"
#include "partition/ghost_windows.hpp"
#include "partition/image_placement.hpp"

namespace ganglion {
namespace {

class ConvOp final : public Op {
public:
    ConvOp(const OpSetting& setting, const SlidingWindow& window) : Op(setting), window_(window) {
        fuses_activation = !needs_input(layer.activation);
    }

    void forward(TensorId input, TensorId output) override {
        if (schedule[output].floats() == 0) return;
        schedule.compute(cost(input_leaf), {input, output}, [=, this](Frame& frame) {
            frame.backend.conv_forward(
                {window_, frame.image(input), frame.image(output), frame.values(weight_),
                 frame.values(bias_), fuses_activation ? layer.activation : Activation::identity});
        });
    }

    void backward(const BackwardTensors& tensors) override {
        if (!layer.source) return;
        const TensorId delta = schedule.fetch(placed.gradient_ghosts, tensors.delta);
        TensorIds uses = tensors.terms;
        uses.push_back(delta);
        const Work work = cost(layer.grain * window_.kernel.size());
        schedule.compute(work, uses, [=, this](Frame& frame) {
            const std::span<const Term> terms = placed.input_gradient.of(rank());
            for (std::size_t i = 0; i < terms.size(); ++i) {
                frame.backend.conv_input_gradient(
                    {window_, frame.image(delta), frame.image(tensors.terms[i]),
                     frame.values(weight_), filters_of(terms[i]), layer.grain});
            }
        });
    }

    void finish_backward(const BackwardTensors& tensors) override {
        const Index filters = weight_.rows.size();
        const Index taps = layer.fan_in;
        const TensorId sums = sum_over_pixels(
            schedule, cost(sample_grain()), {tensors.input, tensors.delta}, placed,
            (taps + 1) * filters, [=, this](Frame& frame, const RowSums& out) {
                frame.backend.conv_weight_gradient(
                    {window_, frame.image(tensors.input), frame.image(tensors.delta), out});
            });
        const TensorId weight_gradient = schedule.gradient(weight_);
        const TensorId bias_gradient = schedule.gradient(bias_);
        schedule.compute({}, {sums, weight_gradient, bias_gradient}, [=, this](Frame& frame) {
            frame.backend.copy(run_view(frame.data(sums) + taps * filters, filters),
                               run_view(frame.data(bias_gradient), filters));
            // From [kernel position][channel][filter] to [filter][channel][kernel position].
            const Index channels = layer.input.channels;
            const Index area = window_.kernel.size();
            const Position size{1, filters, channels, area};
            frame.backend.copy({frame.data(sums), size, {0, 1, filters, channels * filters}},
                               {frame.data(weight_gradient), size, {0, taps, area, 1}});
        });
    }

private:
    /// The filters that a term of the input's gradient sums, counted among this rank's.
    Range filters_of(const Term& term) const {
        const Range held = weight_.rows;
        const Range summed{term.node.begin * layer.grain, term.node.end * layer.grain};
        return (placed.banded() ? held : intersect(summed, held)).shifted(-held.begin);
    }

    SlidingWindow window_;
    const ParameterLayout& weight_ = parameters[0];
    const ParameterLayout& bias_ = parameters[1];
};

class ConvLayer final : public SpecLayer<Conv> {
public:
    std::vector<LayerKey> keys() override {
        return {{"filters", &spec_.filters, true},
                {"kernel", &spec_.kernel, true},
                {"stride", &spec_.stride},
                {"padding", &spec_.padding},
                {"grain", &spec_.grain}};
    }

    void resolve(GraphNode& layer, const ModelOutline& /*model*/) override {
        window_ = resolve_window({spec_.kernel, spec_.stride, spec_.padding}, layer);
        layer.output.channels = spec_.filters;
        check_size(layer.key("filters"), layer.output);
        layer.resolve_grain(spec_.grain);
        layer.can_split_rows = true;
        layer.fan_in = layer.input.channels * spec_.kernel.size();
        const float bound = default_bound(layer.fan_in);
        layer.parameters = {
            {"weight",
             {spec_.filters, layer.input.channels, spec_.kernel.rows, spec_.kernel.columns},
             uniform_values(layer, Purpose::weight, bound)},
            {"bias", {spec_.filters}, uniform_values(layer, Purpose::bias, bound)}};
    }

    LayerPlacement place(const GraphNode& layer, const PlacementRequest& request) const override {
        const Sliding down = Sliding::down(window_);
        const Sliding across = Sliding::across(window_);
        const auto outputs_for = [&](Range filters, Range rows) {
            return Box{filters, down.outputs(rows), across.outputs({0, layer.input.columns})};
        };
        LayerPlacement placed;
        placed.owners = split_leaves(layer.output.channels, layer.grain, request.ranks);
        Layout ghosts;
        if (splits_rows(layer, request)) {
            placed.bands = split_leaves(layer.output.rows, 1, request.ranks);
            placed.writes = band_layout(layer.output, placed.bands);
            const Layout gradient = band_layout(layer.input, input_bands(layer, request));
            placed.input_gradient = terms_of(gradient);
            ghosts = map_boxes(gradient, layer.output, [&](const Box& box, int) {
                return outputs_for({0, layer.output.channels}, box.rows);
            });
        } else {
            placed.writes = channel_layout(layer.output, Order::channels_last, placed.owners);
            std::vector<SumPart> parts(request.ranks);
            for (int rank = 0; rank < request.ranks; ++rank)
                parts[rank] = {{0, layer.input.size()}, placed.owners.of(rank)};
            placed.input_gradient = subtree_terms(parts, layer.output.channels, layer.grain,
                                                  layer.input, Order::channels_last);
            ghosts = map_boxes(placed.writes, layer.output, [&](const Box& box, int) {
                return outputs_for(box.channels, {0, layer.input.rows});
            });
        }
        placed.gradient_ghosts = ExchangeRoute::copy(placed.writes, ghosts);
        placed.reads = map_boxes(placed.writes, layer.input, [&](const Box& box, int) {
            return Box{
                {0, layer.input.channels}, down.inputs(box.rows), across.inputs(box.columns)};
        });
        return placed;
    }

    std::unique_ptr<Op> make_op(const OpSetting& setting) const override {
        return std::make_unique<ConvOp>(setting, window_);
    }

    std::vector<Index> inputs_of(const GraphNode& layer, Index /*neuron*/) const override {
        return indices_of({{0, layer.input.channels}});
    }

private:
    /// Under "auto", compares the busiest rank's time for a step of a few samples, in
    /// multiply-adds.
    bool splits_rows(const GraphNode& layer, const PlacementRequest& request) const {
        const ConvSplit asked = request.run.conv_split;
        if (asked != ConvSplit::automatic) return asked == ConvSplit::rows;
        constexpr double samples = 8;
        constexpr double float_sent = 100;
        constexpr Index lanes = 16;  // fewer filters than this take as long
        const auto real = [](Index count) { return static_cast<double>(count); };
        const int ranks = request.ranks;
        const Shape out = layer.output;
        const double taps = real(layer.fan_in);
        const auto work = [&](Index rows, Index filters) {
            return 3 * samples * taps * real(rows * out.columns) * real(round_up(filters, lanes));
        };
        const double input_row = samples * real(layer.input.channels * layer.input.columns);
        const double rounds = std::bit_width(static_cast<unsigned>(ranks - 1));
        const double by_rows = work(split_leaves(out.rows, 1, ranks).heaviest(), out.channels) +
                               float_sent * (2 * real(window_.kernel.rows - 1) * input_row +
                                             rounds * taps * real(out.channels));
        const double by_filters =
            work(out.rows, split_leaves(out.channels, layer.grain, ranks).heaviest()) +
            float_sent * 2 * real(layer.input.rows) * input_row;
        return ranks == 1 || by_rows <= by_filters;
    }

    SlidingWindow window_;
};

}  // namespace

LayerRegistration conv_type() { return LayerRegistration::of<ConvLayer>("conv"); }

}  // namespace ganglion
