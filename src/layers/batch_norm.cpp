#include <cmath>

#include "layers/pixel_sums.hpp"

namespace ganglion {
namespace {

/// Normalises each channel over the whole batch, whichever ranks hold its rows. The few numbers
/// that a channel has are worked out in host memory.
class BatchNormStage final : public Stage {
public:
    BatchNormStage(const StageSetting& setting, const BatchNorm& spec)
        : Stage(setting),
          eps_(spec.eps),
          momentum_(spec.momentum),
          pixel_sums_(setting),
          channels_(held_channels(setting).size()) {
        for (const char* name : {"weight", "bias", "running_mean", "running_var"}) {
            Parameter& parameter = parameters.emplace_back(
                setting.backend, name, std::vector{setting.layer.output.channels},
                held_channels(setting));
            parameter.owned = setting.placed.owners.of(setting.ranks.rank());
            parameter.trained = parameters.size() <= running_mean;
        }
        parameters[weight].fill(1);
        parameters[running_var].fill(1);
    }

    void forward(const Tensor& input, Tensor& output, const Pass& pass) override {
        for (std::size_t i = 0; i < held_.size(); ++i)
            setting_.backend.download(parameters[i].slots().value, held_[i]);
        mean_ = held_[running_mean];
        inverse_ = held_[running_var];
        if (pass.training) measure(input, pass);
        for (Index c = 0; c < channels_; ++c) {
            inverse_[c] = 1 / std::sqrt(inverse_[c] + eps_);
            gain_[c] = held_[weight][c] * inverse_[c];
        }
        if (output.size() > 0)
            setting_.backend.channel_map({input.image(), mean_, gain_, held_[bias], output.data()});
    }

    void backward(const Tensor& input, const Tensor& delta, std::span<Tensor* const> terms,
                  const Pass& pass) override {
        const std::span<const float> sums = sum(input, delta.data(), pass);
        std::vector<float>& weight_gradient = held_[weight];
        for (Index c = 0; c < channels_; ++c) {
            weight_gradient[c] = sums[channels_ + c] * inverse_[c];
            slope_[c] = -gain_[c] * inverse_[c] * weight_gradient[c] / count(input);
            offset_[c] = -gain_[c] * sums[c] / count(input);
        }
        for (const Tensor* term : terms)
            setting_.backend.channel_map(
                {input.image(), mean_, slope_, offset_, term->data(), delta.data(), gain_});
        parameters[weight].take_gradient(weight_gradient, pass.update);
        parameters[bias].take_gradient(sums.first(channels_), pass.update);
    }

private:
    enum : std::size_t { weight, bias, running_mean, running_var };

    float count(const Tensor& input) const {
        return static_cast<float>(input.samples() * setting_.layer.output.rows *
                                  setting_.layer.output.columns);
    }

    std::span<const float> sum(const Tensor& input, const float* factors, const Pass& pass) {
        return pixel_sums_.sum(
            2 * channels_, input.samples(), pass.sample_grain, [&](const RowSums& out) {
                setting_.backend.channel_sums({input.image(), mean_, factors, out});
            });
    }

    /// In two passes, so that nothing cancels. It leaves the variance in `inverse_`.
    void measure(const Tensor& input, const Pass& pass) {
        const float n = count(input);
        std::fill(mean_.begin(), mean_.end(), 0.0F);
        std::span<const float> sums = sum(input, nullptr, pass);
        for (Index c = 0; c < channels_; ++c) mean_[c] = sums[c] / n;
        sums = sum(input, nullptr, pass);
        const auto blend = [&](float& running, float value) {
            running += momentum_ * (value - running);
        };
        for (Index c = 0; c < channels_; ++c) {
            inverse_[c] = sums[channels_ + c] / n;
            blend(held_[running_mean][c], mean_[c]);
            if (n > 1) blend(held_[running_var][c], sums[channels_ + c] / (n - 1));
        }
        for (const std::size_t i : {running_mean, running_var})
            setting_.backend.upload(held_[i], parameters[i].slots().value);
    }

    using Channels = std::vector<float>;

    float eps_;
    float momentum_;
    PixelSums pixel_sums_;
    Index channels_;
    Channels mean_ = Channels(channels_);
    Channels inverse_ = mean_;  ///< of the deviation
    Channels gain_ = mean_;
    Channels slope_ = mean_;
    Channels offset_ = mean_;
    std::array<Channels, 4> held_{mean_, mean_, mean_, mean_};  ///< copies of the parameters
};

}  // namespace

std::unique_ptr<Stage> make_stage(const BatchNorm& spec, const StageSetting& setting) {
    return std::make_unique<BatchNormStage>(setting, spec);
}

}  // namespace ganglion
