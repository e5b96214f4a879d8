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
          winners_(takes_largest ? schedule.tensor(placed.writes) : TensorId::none) {
        fuses_derivative = true;
    }

    void forward(TensorId input, TensorId output) override {
        if (schedule[output].floats() == 0) return;
        const ImageTensor read = ImageTensor::of(schedule, input, layer.input);
        const ImageTensor out = ImageTensor::of(schedule, output, layer.output);
        schedule.compute(cost(), {input, output, winners_}, [=, this](Frame& frame) {
            frame.backend.pool_forward(
                {window_, layer.input, read.in(frame), out.in(frame), frame.data(winners_)});
        });
    }

    void backward(const BackwardTensors& tensors) override {
        const TensorId delta = schedule.fetch(placed.gradient_ghosts, tensors.delta);
        const TensorId winners = winners_ == TensorId::none
                                     ? TensorId::none
                                     : schedule.fetch(placed.gradient_ghosts, winners_);
        const ImageTensor outputs = ImageTensor::of(schedule, delta, layer.output);
        for (const TensorId term : tensors.terms) {
            const ImageTensor gradient = ImageTensor::of(schedule, term, layer.input);
            schedule.compute(
                cost(), {delta, winners, term, tensors.saved}, [=, this](Frame& frame) {
                    frame.backend.pool_backward({window_, outputs.in(frame), frame.data(winners),
                                                 gradient.in(frame), tensors.fused_derivative,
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
