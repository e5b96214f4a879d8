// The sum and the product of several inputs, value by value. All are brought to one layout.

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"
#include "layers/op.hpp"
#include "partition/image_placement.hpp"

namespace ganglion {
namespace {

class AddOp final : public Op {
public:
    using Op::Op;

    void forward(const View& /*input*/, const View& output) override {
        for (std::size_t i = 1; i < inputs.size(); ++i)
            program.add_values(i == 1 ? inputs[0] : output, inputs[i], output);
    }
};

class MultiplyOp final : public Op {
public:
    using Op::Op;

    void forward(const View& /*input*/, const View& output) override { multiply(inputs, output); }

    void backward(const BackwardViews& views) override {
        Views factors = inputs;
        factors[views.which] = views.delta;
        for (const View& term : views.terms) multiply(factors, term);
    }

private:
    void multiply(const Views& factors, const View& product) {
        for (std::size_t i = 1; i < factors.size(); ++i)
            program.add(Map{1, product.size(),
                            MultiplyValues{i == 1 ? factors[0] : product, factors[i], product}});
    }
};

template <class Spec, class ItsOp>
class ValueByValueLayer final : public SpecLayer<Spec> {
public:
    bool joins_inputs() const override { return true; }

    void resolve(GraphNode& layer, const ModelOutline& /*model*/) override {
        for (const LayerInput& other : layer.inputs) {
            if (other.shape == layer.input) continue;
            throw SettingError(layer.key("inputs"),
                               fmt::format("must all have one shape, but {} is {} and {} is {}",
                                           layer.inputs[0].name, format_shape(layer.input),
                                           other.name, format_shape(other.shape)));
        }
        // A residual sum goes on through many layers, whose roundings would add up.
        if (std::is_same_v<Spec, Add> && !layer.is_adapter) layer.storage = Precision::float32;
    }

    LayerPlacement place(const GraphNode& layer, const PlacementRequest& request) const override {
        return place_by_value(layer, request);
    }

    std::unique_ptr<Op> make_op(const OpSetting& setting) const override {
        return std::make_unique<ItsOp>(setting);
    }
};

}  // namespace

LayerRegistration add_type() { return LayerRegistration::of<ValueByValueLayer<Add, AddOp>>("add"); }
LayerRegistration multiply_type() {
    return LayerRegistration::of<ValueByValueLayer<Multiply, MultiplyOp>>("multiply");
}

}  // namespace ganglion
