// The mean of each channel of an image, whichever ranks hold its rows.

#include "layers/op.hpp"
#include "layers/split_sums.hpp"
#include "partition/image_placement.hpp"

namespace ganglion {
namespace {

class GlobalAvgPoolOp final : public Op {
public:
    using Op::Op;

    void forward(const View& input, const View& output) override {
        const Range own = placed.owners.of(rank);
        const Range summed =
            placed.input_bands.starts.empty() ? own : Range{0, layer.input.channels};
        const Index width = 2 * summed.size();
        const View sums = sum_over_rows(
            program, {placed.input_bands, layer.input.rows}, 1, width,
            summed_by(program, ChannelSums{input.image(), program.zeros(summed.size())}));
        program.add(Map{
            own.size(), samples,
            ChannelMeans{sums.from(own.begin - summed.begin), width, pixels_, output, samples}});
    }

    void backward(const BackwardViews& views) override {
        const View delta = program.fetch(placed.gradient_ghosts, views.delta);
        for (const View& term : views.terms) {
            const Image out = term.image();
            program.add(Map{out.box.rows.size() * samples * out.row_pixels(), out.channels(),
                            SpreadOverPixels{delta, samples, pixels_, out.data, out.row_pixels(),
                                             out.channels()}});
        }
    }

private:
    float pixels_ = static_cast<float>(layer.input.pixels());
};

class GlobalAvgPoolLayer final : public SpecLayer<GlobalAvgPool> {
public:
    void resolve(GraphNode& layer, const ModelOutline& /*model*/) override {
        require_image(layer);
        layer.output = layer.input.channels;
    }

    LayerPlacement place(const GraphNode& layer, const PlacementRequest& request) const override {
        GraphNode unchanged = layer;
        unchanged.output = layer.input;
        LayerPlacement placed = place_by_channel(unchanged, request);
        placed.input_bands = std::exchange(placed.bands, {});
        placed.writes = channel_layout(layer.output, Order::samples_last, placed.owners);
        Layout needed = map_boxes(placed.input().reads, layer.output,
                                  [](const Box& box, int) { return Box{box.channels}; });
        needed.order = Order::samples_last;
        placed.gradient_ghosts = ExchangeRoute::copy(placed.writes, needed);
        return placed;
    }

    std::unique_ptr<Op> make_op(const OpSetting& setting) const override {
        return std::make_unique<GlobalAvgPoolOp>(setting);
    }
};

}  // namespace

LayerRegistration global_avg_pool_type() {
    return LayerRegistration::of<GlobalAvgPoolLayer>("global_avg_pool");
}

}  // namespace ganglion
