// A layer that is only its activation function.

#include "layers/op.hpp"
#include "partition/image_placement.hpp"

namespace ganglion {
namespace {

class ActivationOp final : public Op {
public:
    explicit ActivationOp(const OpSetting& setting) : Op(setting) {
        fuses_activation = can_fuse_activation();
    }

    void forward(TensorId input, TensorId output) override {
        schedule.compute(cost(), {input, output}, [=, this](Frame& frame) {
            frame.backend.activate(fused_activation(), frame.data(input), frame.data(output),
                                   frame[output].size());
        });
    }

    void backward(const BackwardTensors& tensors) override {
        for (const TensorId term : tensors.terms) schedule.copy_tensor(tensors.delta, term);
    }
};

class ActivationAlone final : public SpecLayer<ActivationLayer> {
public:
    void resolve(GraphNode& /*layer*/, const ModelOutline& /*model*/) override {}

    LayerPlacement place(const GraphNode& layer, const PlacementRequest& request) const override {
        return place_by_value(layer, request);
    }

    std::unique_ptr<Op> make_op(const OpSetting& setting) const override {
        return std::make_unique<ActivationOp>(setting);
    }
};

}  // namespace

LayerRegistration activation_type() { return LayerRegistration::of<ActivationAlone>("activation"); }

}  // namespace ganglion
