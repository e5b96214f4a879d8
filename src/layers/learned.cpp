// A layer whose output is its own weights. Its tensors are [this rank's values][samples].

#include "layers/op.hpp"

namespace ganglion {
namespace {

class LearnedOp final : public Op {
public:
    using Op::Op;

    void forward(const View& /*input*/, const View& output) override {
        const Position size{samples, weight_.count, 1, 1};
        program.copy(program.values(weight_).part({0, size, {0, 1, 0, 0}}),
                     output.part({0, size, {1, samples, 0, 0}}));
    }
    void parameter_gradients(const BackwardViews& views) override {
        sum_over_samples(views.delta, program.gradient(weight_));
    }

private:
    const ParameterLayout& weight_ = parameters[0];
};

class LearnedLayer final : public SpecLayer<Learned> {
public:
    std::vector<LayerKey> keys() override {
        return {{"shape", &spec_.shape, true}, {"value", &spec_.value}};
    }
    bool reads_nothing() const override { return true; }

    void resolve(GraphNode& layer, const ModelOutline& /*model*/) override {
        if (!std::isfinite(spec_.value)) throw SettingError(layer.key("value"), "must be finite");
        layer.output = checked_shape(layer.key("shape"), spec_.shape);
        layer.grain = default_grain(layer.output.channels);
        layer.parameters = {
            {"weight", spec_.shape,
             options.init_std ? normal_values(layer) : constant_values(spec_.value)}};
    }
    LayerPlacement place(const GraphNode& layer, const PlacementRequest& request) const override {
        LayerPlacement placed;
        placed.owners = split_leaves(layer.output.channels, layer.grain, request.ranks);
        placed.writes = channel_layout(layer.output, Order::samples_last, placed.owners);
        placed.input().reads = {layer.input, Order::samples_last,
                                std::vector<Boxes>(request.ranks)};
        return placed;
    }
    std::unique_ptr<Op> make_op(const OpSetting& setting) const override {
        return std::make_unique<LearnedOp>(setting);
    }
    std::vector<Index> inputs_of(const GraphNode& /*layer*/, Index /*neuron*/) const override {
        return {};
    }
};

}  // namespace

LayerRegistration learned_type() { return LayerRegistration::of<LearnedLayer>("learned"); }

}  // namespace ganglion
