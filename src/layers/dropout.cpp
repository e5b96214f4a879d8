// Dropout. The mask is a function of the step, so the backward pass draws it again.

#include "job/validate.hpp"
#include "layers/op.hpp"
#include "partition/image_placement.hpp"

namespace ganglion {
namespace {

class DropoutOp final : public Op {
public:
    DropoutOp(const OpSetting& setting, const Dropout& spec)
        : Op(setting), rate_(spec.rate), unit_(spec.unit.value_or(DropoutUnit::value)) {}

    void forward(const View& input, const View& output) override {
        step.goal.trains() ? apply_mask(input, output) : program.copy(input, output);
    }

    void backward(const BackwardViews& views) override {
        for (const View& term : views.terms) apply_mask(views.delta, term);
    }

private:
    void apply_mask(const View& from, const View& to) {
        for (const Box& box : to.plan().boxes) {
            const DropoutMask mask{
                step.seed,
                layer.random_key(),
                program.step_number(),
                rate_,
                layer.output,
                {first_sample, box.channels.begin, box.rows.begin, box.columns.begin},
                unit_,
                static_cast<std::uint32_t>(unit_ == DropoutUnit::value ? 1 : positions)};
            program.add(ApplyDropout{mask, from.box(box), to.box(box)});
        }
    }

    double rate_;
    DropoutUnit unit_;
};

class DropoutLayer final : public SpecLayer<Dropout> {
public:
    std::vector<LayerKey> keys() override { return {{"rate", &spec_.rate}, {"unit", &spec_.unit}}; }

    void resolve(GraphNode& layer, const ModelOutline& /*model*/) override {
        check_fraction(layer.key("rate"), spec_.rate);
    }

    LayerPlacement place(const GraphNode& layer, const PlacementRequest& request) const override {
        return place_by_value(layer, request);
    }

    std::unique_ptr<Op> make_op(const OpSetting& setting) const override {
        return std::make_unique<DropoutOp>(setting, spec_);
    }
};

}  // namespace

LayerRegistration dropout_type() { return LayerRegistration::of<DropoutLayer>("dropout"); }

}  // namespace ganglion
