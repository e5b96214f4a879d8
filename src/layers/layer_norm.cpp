#include "layers/split_fold.hpp"
#include "layers/stage.hpp"

namespace ganglion {
namespace {

/// Normalises each sample over all of the layer's values, which are split across ranks.
class LayerNormStage final : public Stage {
public:
    LayerNormStage(const StageSetting& setting, float eps)
        : Stage(setting),
          eps_(eps),
          features_(size_of(setting.placed.writes.boxes[setting.ranks.rank()])),
          tree_(setting.ranks, features_,
                setting.layer.output.image ? setting.layer.output.columns : setting.layer.grain),
          moments_(setting.backend, tree_),
          moment_gradients_(setting.backend, tree_),
          inverse_(setting.backend),
          weight_terms_(setting.backend) {
        const Shape shape = setting.layer.output;
        const auto extents = shape.image ? std::vector{shape.channels, shape.rows, shape.columns}
                                         : std::vector{shape.channels};
        for (const char* name : {"weight", "bias"})
            parameters.emplace_back(setting.backend, name, extents,
                                    setting.placed.owners.of(setting.ranks.rank()));
        weight().fill(1);
    }

    // input, output [this rank's features][samples]
    void forward(const Tensor& input, Tensor& output, const Pass& /*pass*/) override {
        const Index samples = output.samples();
        const auto* moments = moments_.run(SampleMoments{input.data(), samples}, samples);
        setting_.backend.map(
            {1, samples, InverseDeviations{moments, eps_, inverse_.floats(samples)}});
        input_ = {input.data(), samples, moments, inverse_.floats(), weight().slots().value};
        setting_.backend.map(
            {features_, samples, LayerNormOutput{input_, bias().slots().value, output.data()}});
    }

    void backward(const Tensor& /*input*/, const Tensor& delta, std::span<Tensor* const> terms,
                  const Pass& /*pass*/) override {
        const MomentGradients gradients{input_, delta.data()};
        const auto* sums = moment_gradients_.run(gradients, delta.samples());
        for (const Tensor* term : terms)
            setting_.backend.map({features_, delta.samples(),
                                  LayerNormInputGradient{gradients, sums, term->data()}});
    }

    void finish_backward(const Tensor& /*input*/, const Tensor& delta, const Pass& pass) override {
        const MatrixShape shape{features_, delta.samples()};
        float* const terms = weight_terms_.floats(delta.size());
        setting_.backend.map(
            {shape.rows, shape.columns, LayerNormWeightTerms{{input_, delta.data()}, terms}});
        for (Parameter& parameter : parameters) parameter.reserve(Slot::gradient);
        setting_.backend.sum_rows({shape, pass.sample_grain, terms, weight().slots(), pass.update});
        setting_.backend.sum_rows(
            {shape, pass.sample_grain, delta.data(), bias().slots(), pass.update});
    }

private:
    Parameter& weight() { return parameters[0]; }
    Parameter& bias() { return parameters[1]; }

    float eps_;
    Index features_;
    ReductionTree tree_;
    SplitFold moments_;
    SplitFold moment_gradients_;
    Workspace inverse_;
    Workspace weight_terms_;
    Normalised input_{};  ///< of the latest forward pass
};

}  // namespace

std::unique_ptr<Stage> make_stage(const LayerNorm& spec, const StageSetting& setting) {
    return std::make_unique<LayerNormStage>(setting, spec.eps);
}

}  // namespace ganglion
