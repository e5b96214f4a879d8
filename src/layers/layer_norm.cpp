// Layer norm and RMS norm. They normalise each sample over all of the layer's values, which are
// split across ranks. Every tensor here is [this rank's values][samples].

#include "job/validate.hpp"
#include "layers/op.hpp"
#include "layers/split_sums.hpp"
#include "partition/ghost_windows.hpp"

namespace ganglion {
namespace {

class LayerNormOp final : public Op {
public:
    LayerNormOp(const OpSetting& setting, float eps, bool centred)
        : Op(setting), eps_(eps), centred_(centred) {
        fuses_update = true;
    }

    void forward(TensorId input, TensorId output) override {
        moments_ = fold_over_neurons(schedule, {input}, tree(), [=, this](Frame& frame) {
            return SampleMoments{frame.data(input), samples()};
        });
        schedule.compute(cost(), {input, output, moments_, inverse_}, [=, this](Frame& frame) {
            const Normalised x = normalised(frame, input);
            frame.backend.map(
                {1, samples(), InverseDeviations{x.moments, eps_, frame.data(inverse_), centred_}});
            frame.backend.map(
                {values_, samples(), LayerNormOutput{x, bias_.values(frame), frame.data(output)}});
        });
    }

    void backward(const BackwardTensors& tensors) override {
        const auto formula = [=, this](Frame& frame) { return moment_gradients(frame, tensors); };
        const TensorId sums = fold_over_neurons(schedule, uses(tensors, {}), tree(), formula);
        for (const TensorId term : tensors.terms) {
            schedule.compute(cost(), uses(tensors, {sums, term}), [=, this](Frame& frame) {
                const auto* states = reinterpret_cast<MomentGradients::State*>(frame.data(sums));
                frame.backend.map(
                    {values_, samples(),
                     LayerNormInputGradient{formula(frame), states, frame.data(term)}});
            });
        }
    }

    void finish_backward(const BackwardTensors& tensors) override {
        const TensorId products = schedule.scratch(values_ * samples());
        const TensorId weight_gradient = schedule.gradient(weight_);
        const TensorId bias_gradient = bias_.gradient();
        const TensorIds all = uses(tensors, {products, weight_gradient, bias_gradient});
        schedule.compute(cost(), all, [=, this](Frame& frame) {
            const MatrixShape shape{values_, samples()};
            frame.backend.map(
                {values_, samples(),
                 LayerNormWeightTerms{moment_gradients(frame, tensors), frame.data(products)}});
            frame.backend.sum_rows({shape, sample_grain(), frame.data(products),
                                    frame.slots(weight_, weight_gradient),
                                    update_in_passing(frame, weight_)});
            if (!bias_) return;
            frame.backend.sum_rows({shape, sample_grain(), frame.data(tensors.delta),
                                    frame.slots(*bias_, bias_gradient),
                                    update_in_passing(frame, *bias_)});
        });
    }

private:
    /// In an image, a leaf is one row of pixels of one channel.
    TreeShape tree() const {
        const Shape shape = layer.output;
        return {&placed.owners, shape.pixels(), shape.image ? shape.columns : layer.grain};
    }

    Normalised normalised(const Frame& frame, TensorId input) const {
        return {frame.data(input),
                samples(),
                reinterpret_cast<const SampleMoments::State*>(frame.data(moments_)),
                frame.data(inverse_),
                frame.values(weight_),
                centred_};
    }

    MomentGradients moment_gradients(const Frame& frame, const BackwardTensors& tensors) const {
        return {normalised(frame, tensors.input), frame.data(tensors.delta)};
    }

    /// The tensors that moment_gradients() reads, and some others.
    TensorIds uses(const BackwardTensors& tensors, TensorIds others) const {
        others.insert(others.end(), {tensors.input, tensors.delta, moments_, inverse_});
        return others;
    }

    float eps_;
    bool centred_;
    const ParameterLayout& weight_ = parameters[0];
    Index values_ = weight_.floats;  ///< of one sample, on this rank
    Bias bias_{*this, values_};
    TensorId moments_{};
    TensorId inverse_ = schedule.scratch(samples());  ///< of each sample's deviation
};

template <class Spec>
class LayerNormLayer final : public SpecLayer<Spec> {
    using SpecLayer<Spec>::spec_;
    static constexpr bool centred = std::is_same_v<Spec, LayerNorm>;

public:
    std::vector<LayerKey> keys() override {
        return {{"eps", &spec_.eps},
                {"grain", &spec_.grain},
                {.name = "affine", .field = &spec_.affine, .always_stored = false}};
    }

    void resolve(GraphNode& layer, const ModelOutline& /*model*/) override {
        check_not_negative(layer.key("eps"), spec_.eps);
        layer.resolve_grain(spec_.grain);
        layer.centred_values = centred ? layer.input.size() : 0;
        layer.parameters = {{"weight", layer.output.extents(), constant_values(1), spec_.affine}};
        if (centred && spec_.affine) add_bias(layer, layer.output.extents(), constant_values(0));
    }

    LayerPlacement place(const GraphNode& layer, const PlacementRequest& request) const override {
        return place_by_neuron(layer, request.ranks);
    }

    std::unique_ptr<Op> make_op(const OpSetting& setting) const override {
        return std::make_unique<LayerNormOp>(setting, spec_.eps, centred);
    }

    std::vector<Index> inputs_of(const GraphNode& layer, Index /*neuron*/) const override {
        return indices_of({{0, layer.input.channels}});
    }
};

}  // namespace

LayerRegistration layer_norm_type() {
    return LayerRegistration::of<LayerNormLayer<LayerNorm>>("layer_norm");
}
LayerRegistration rms_norm_type() {
    return LayerRegistration::of<LayerNormLayer<RmsNorm>>("rms_norm");
}

}  // namespace ganglion
