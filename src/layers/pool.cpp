// Max and average pooling. Going backward, a rank fetches every window that meets its own inputs,
// so that no partial gradients are added between ranks.

#include <ganglion/error.hpp>

#include "layers/op.hpp"
#include "layers/resampling.hpp"
#include "layers/window.hpp"
#include "partition/image_placement.hpp"

namespace ganglion {
namespace {

class PoolOp final : public Op {
public:
    PoolOp(const OpSetting& setting, const SlidingWindow& window, bool takes_largest)
        : Op(setting),
          window_(window),
          winners_(takes_largest ? program.tensor(placed.writes) : View()) {}

    void forward(const View& input, const View& output) override {
        program.add(PoolForward{window_, layer.input, image_of(input, layer.input),
                                image_of(output, layer.output), winners_});
    }

    void backward(const BackwardViews& views) override {
        const View delta = program.fetch(placed.gradient_ghosts, views.delta);
        const View winners = winners_ ? program.fetch(placed.gradient_ghosts, winners_) : View();
        for (const View& term : views.terms)
            program.add(PoolBackward{window_, image_of(delta, layer.output), winners,
                                     image_of(term, layer.input)});
    }

private:
    SlidingWindow window_;
    View winners_;  ///< for each output, the position of the largest input in its window
};

template <bool Largest>
class PoolLayer final : public SpecLayer<Pool<Largest>> {
public:
    std::vector<LayerKey> keys() override {
        return {{"kernel", &spec_.kernel, true},
                {"stride", &spec_.stride},
                {"padding", &spec_.padding}};
    }

    void resolve(GraphNode& layer, const ModelOutline& /*model*/) override {
        Extent stride = spec_.stride.value_or(spec_.kernel);
        Extent dilation = 1;
        window_ = resolve_window(layer, spec_.kernel, stride, spec_.padding, dilation, false);
        layer.output = slide_over_input(layer, window_);
        spec_.stride = stride;
        for (const Sliding axis : {window_.rows, window_.lines, window_.columns}) {
            if (2 * axis.padding > axis.kernel)
                throw SettingError(layer.key("padding"), "must be at most half of the kernel");
        }
    }

    LayerPlacement place(const GraphNode& layer, const PlacementRequest& request) const override {
        return place_by_channel(layer, request, RowReach::of(window_.rows));
    }

    std::unique_ptr<Op> make_op(const OpSetting& setting) const override {
        return std::make_unique<PoolOp>(setting, window_, Largest);
    }

private:
    using SpecLayer<Pool<Largest>>::spec_;
    SlidingWindow window_;
};

}  // namespace

LayerRegistration max_pool_type() { return LayerRegistration::of<PoolLayer<true>>("max_pool"); }
LayerRegistration avg_pool_type() { return LayerRegistration::of<PoolLayer<false>>("avg_pool"); }

}  // namespace ganglion
