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
        : Op(setting), eps_(eps), centred_(centred) {}

    void forward(const View& input, const View& output) override {
        const View moments = fold_over_neurons(program, tree(), SampleMoments{input, samples});
        const View inverse = program.scratch(samples);
        normalised_ = {input, samples, moments, inverse, program.values(weight_), centred_};
        program.add(Map{1, samples, InverseDeviations{moments, eps_, inverse, centred_}});
        program.add(Map{values_, samples, LayerNormOutput{normalised_, bias(values_), output}});
    }

    void backward(const BackwardViews& views) override {
        const MomentGradients gradients{normalised_, views.delta};
        const View sums = fold_over_neurons(program, tree(), gradients);
        for (const View& term : views.terms)
            program.add(Map{values_, samples, LayerNormInputGradient{gradients, sums, term}});
    }

    void parameter_gradients(const BackwardViews& views) override {
        const View products = program.scratch(values_ * samples);
        program.add(
            Map{values_, samples, LayerNormWeightTerms{{normalised_, views.delta}, products}});
        sum_over_samples(products, program.gradient(weight_));
        if (has_bias()) sum_over_samples(views.delta, bias_gradient());
    }

private:
    /// In an image, a leaf is one row of pixels of one channel.
    TreeShape tree() const {
        const Shape shape = layer.output;
        return {&placed.owners, shape.pixels(), shape.image ? shape.columns : layer.grain};
    }

    float eps_;
    bool centred_;
    const ParameterLayout& weight_ = parameters[0];
    Index values_ = weight_.count;  ///< of one sample, on this rank
    Normalised normalised_{};
};

template <class Spec>
class LayerNormLayer final : public SpecLayer<Spec> {
    using SpecLayer<Spec>::spec_;
    static constexpr bool centred = std::is_same_v<Spec, LayerNorm>;

public:
    std::vector<LayerKey> keys() override {
        return {{"eps", &spec_.eps}, {"grain", &spec_.grain}, {"affine", &spec_.affine}};
    }

    void resolve(GraphNode& layer, const ModelOutline& /*model*/) override {
        check_not_negative(layer.key("eps"), spec_.eps);
        layer.resolve_grain(spec_.grain);
        layer.storage = layer.precision;
        layer.centring.values = centred ? layer.input.size() : 0;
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
