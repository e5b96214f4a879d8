// A layer that is only its activation function.

#include "layers/op.hpp"
#include "partition/image_placement.hpp"

namespace ganglion {
namespace {

class ActivationAlone final : public SpecLayer<ActivationLayer> {
public:
    void resolve(GraphNode& /*layer*/, const ModelOutline& /*model*/) override {}

    LayerPlacement place(const GraphNode& layer, const PlacementRequest& request) const override {
        return place_by_value(layer, request);
    }

    std::unique_ptr<Op> make_op(const OpSetting& setting) const override {
        return std::make_unique<CopyOp>(setting);
    }
};

}  // namespace

LayerRegistration activation_type() { return LayerRegistration::of<ActivationAlone>("activation"); }

}  // namespace ganglion
