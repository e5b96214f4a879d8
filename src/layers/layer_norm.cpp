#include <ganglion/operators.hpp>
#include <ganglion/reduction.hpp>

#include "layers/stage.hpp"
#include "partition/tree.hpp"

namespace ganglion {
namespace {

/// Normalises each sample over all of the layer's values, which are split across ranks. It works
/// in host memory, on arrays [this rank's features][samples].
class LayerNormStage final : public Stage {
public:
    LayerNormStage(const StageSetting& setting, float eps)
        : Stage(setting),
          eps_(eps),
          features_(size_of(setting.placed.writes.boxes[setting.ranks.rank()])),
          tree_(setting.ranks, features_,
                setting.layer.output.image ? setting.layer.output.columns : setting.layer.grain),
          moments_(tree_),
          sums_(tree_) {
        const Shape shape = setting.layer.output;
        const auto extents = shape.image ? std::vector{shape.channels, shape.rows, shape.columns}
                                         : std::vector{shape.channels};
        for (const char* name : {"weight", "bias"})
            parameters.emplace_back(setting.backend, name, extents,
                                    setting.placed.owners.of(setting.ranks.rank()));
        parameters[0].fill(1);
    }

    void forward(const Tensor& input, Tensor& output, const Pass& pass) override {
        const Index samples = output.samples();
        fetch(input.data(), features_ * samples, normal_);
        fetch(parameters[0].slots().value, features_, weight_);
        fetch(parameters[1].slots().value, features_, work_);
        const auto moments = pass.training ? moments_.forward(normal_, samples)
                                           : moments_.evaluate(normal_, samples);
        inverse_.resize(samples);
        for (Index s = 0; s < samples; ++s) inverse_[s] = 1 / std::sqrt(moments[s].variance + eps_);
        values_.resize(normal_.size());
        for (Index f = 0, i = 0; f < features_; ++f) {
            for (Index s = 0; s < samples; ++s, ++i) {
                normal_[i] = (normal_[i] - moments[s].mean) * inverse_[s];
                values_[i] = normal_[i] * weight_[f] + work_[f];
            }
        }
        setting_.backend.upload(values_, output.data());
    }

    void backward(const Tensor& /*input*/, const Tensor& delta, std::span<Tensor* const> terms,
                  const Pass& pass) override {
        const Index samples = delta.samples();
        fetch(delta.data(), features_ * samples, values_);
        work_.resize(values_.size());
        for (std::size_t i = 0; i < work_.size(); ++i) work_[i] = values_[i] * normal_[i];
        finish_parameter(parameters[0], work_, samples, pass);
        finish_parameter(parameters[1], values_, samples, pass);

        // Every neuron uses the mean and the variance, so their gradients are sums over all
        // neurons.
        work_.resize(2 * values_.size());
        for (Index f = 0, i = 0; f < features_; ++f) {
            for (Index s = 0; s < samples; ++s, ++i) {
                values_[i] *= weight_[f] * inverse_[s];
                work_[2 * i] = values_[i];
                work_[2 * i + 1] = values_[i] * normal_[i];
            }
        }
        const auto sums = sums_.evaluate(work_, 2 * samples);
        moment_gradients_.resize(samples);
        for (Index s = 0; s < samples; ++s)
            moment_gradients_[s] = {-sums[2 * s], -sums[2 * s + 1] * inverse_[s] / 2};
        moments_.backward_once(moment_gradients_, values_);
        if (!terms.empty()) setting_.backend.upload(values_, terms[0]->data());
    }

private:
    void fetch(const float* from, Index count, std::vector<float>& to) const {
        to.resize(count);
        setting_.backend.download(from, to);
    }

    /// Its gradient is the sum of `terms` over the samples.
    void finish_parameter(Parameter& parameter, const std::vector<float>& terms, Index samples,
                          const Pass& pass) {
        gradient_.resize(features_);
        for (Index f = 0; f < features_; ++f)
            gradient_[f] = ordered_sum(samples, pass.sample_grain, [&](float sum, Index s) {
                return sum + terms[f * samples + s];
            });
        parameter.take_gradient(gradient_, pass.update);
    }

    float eps_;
    Index features_;
    ReductionTree tree_;
    Reduction<float, MeanVariance> moments_;
    Reduction<float, Sum> sums_;
    std::vector<float> normal_;   ///< the input with mean 0 and variance 1
    std::vector<float> inverse_;  ///< of each sample's deviation
    std::vector<float> weight_;
    std::vector<float> gradient_;
    std::vector<float> values_;
    std::vector<float> work_;
    std::vector<Moments<float>> moment_gradients_;
};

}  // namespace

std::unique_ptr<Stage> make_stage(const LayerNorm& spec, const StageSetting& setting) {
    return std::make_unique<LayerNormStage>(setting, spec.eps);
}

}  // namespace ganglion
