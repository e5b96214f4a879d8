// The sum and the product of several inputs, value by value. All are brought to one layout.

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "backend/formulas.hpp"
#include "base/text.hpp"
#include "layers/op.hpp"
#include "partition/image_placement.hpp"

namespace ganglion {
namespace {

class AddOp final : public Op {
public:
    using Op::Op;

    void forward(TensorId /*input*/, TensorId output) override {
        for (std::size_t i = 1; i < inputs.size(); ++i)
            schedule.add_tensors(i == 1 ? inputs[0] : output, inputs[i], output);
    }

    void backward(const BackwardTensors& tensors) override {
        for (const TensorId term : tensors.terms) schedule.copy_tensor(tensors.delta, term);
    }
};

class MultiplyOp final : public Op {
public:
    using Op::Op;

    void forward(TensorId /*input*/, TensorId output) override { multiply(inputs, output); }

    void backward(const BackwardTensors& tensors) override {
        TensorIds factors = inputs;
        factors[tensors.which] = tensors.delta;
        for (const TensorId term : tensors.terms) multiply(factors, term);
    }

private:
    void multiply(const TensorIds& factors, TensorId product) {
        for (std::size_t i = 1; i < factors.size(); ++i) {
            const TensorId a = i == 1 ? factors[0] : product;
            const TensorId b = factors[i];
            schedule.compute(
                Work::memory(schedule[product].floats(), 3), {a, b, product}, [=](Frame& frame) {
                    frame.backend.map(
                        {1, frame[product].size(),
                         MultiplyValues{frame.data(a), frame.data(b), frame.data(product)}});
                });
        }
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
