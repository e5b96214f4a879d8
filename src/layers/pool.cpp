// Max and average pooling. Going backward, a rank fetches every window that meets its own inputs,
// so that no partial gradients are added between ranks.

#include <ganglion/error.hpp>

#include "layers/op.hpp"
#include "partition/image_placement.hpp"

namespace ganglion {
namespace {

class PoolOp final : public Op {
public:
    PoolOp(const OpSetting& setting, const SlidingWindow& window, bool takes_largest)
        : Op(setting),
          window_(window),
          winners_(takes_largest ? schedule.tensor(placed.writes) : TensorId::none) {
        fuses_derivative = true;
    }

    void forward(TensorId input, TensorId output) override {
        if (schedule[output].floats() == 0) return;
        schedule.compute(cost(), {input, output, winners_}, [=, this](Frame& frame) {
            frame.backend.pool_forward({window_, layer.input, frame.image(input),
                                        frame.image(output), frame.data(winners_)});
        });
    }

    void backward(const BackwardTensors& tensors) override {
        if (!layer.source) return;
        const TensorId delta = schedule.fetch(placed.gradient_ghosts, tensors.delta);
        const TensorId winners = winners_ == TensorId::none
                                     ? TensorId::none
                                     : schedule.fetch(placed.gradient_ghosts, winners_);
        for (const TensorId term : tensors.terms) {
            schedule.compute(
                cost(), {delta, winners, term, tensors.saved}, [=, this](Frame& frame) {
                    frame.backend.pool_backward({window_, frame.image(delta), frame.data(winners),
                                                 frame.image(term), tensors.fused_derivative,
                                                 frame.data(tensors.saved)});
                });
        }
    }

private:
    SlidingWindow window_;
    TensorId winners_;  ///< for each output, the position of the largest input in its window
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
        const Extent kernel = spec_.kernel;
        window_ = resolve_window({kernel, spec_.stride.value_or(kernel), spec_.padding}, layer);
        spec_.stride = window_.stride;
        if (2 * spec_.padding.rows > kernel.rows || 2 * spec_.padding.columns > kernel.columns)
            throw SettingError(layer.key("padding"), "must be at most half of the kernel");
    }

    LayerPlacement place(const GraphNode& layer, const PlacementRequest& request) const override {
        return place_by_channel(layer, request, window_);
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
