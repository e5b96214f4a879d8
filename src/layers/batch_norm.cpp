#include "backend/formulas.hpp"
#include "layers/pixel_sums.hpp"

namespace ganglion {
namespace {

/// Normalises each channel over the whole batch, whichever ranks hold its rows and samples.
class BatchNormStage final : public Stage {
public:
    BatchNormStage(const StageSetting& setting, const BatchNorm& spec)
        : Stage(setting),
          eps_(spec.eps),
          momentum_(spec.momentum),
          pixel_sums_(setting),
          channels_(held_channels(setting).size()),
          lists_(setting.backend.allocate(list_count * channels_)) {
        for (const char* name : {"weight", "bias", "running_mean", "running_var"}) {
            Parameter& parameter = parameters.emplace_back(
                setting.backend, name, std::vector{setting.layer.output.channels},
                held_channels(setting));
            parameter.owned = setting.placed.owners.of(setting.ranks.rank());
            parameter.trained = parameters.size() <= running_mean;
        }
        spans_replicas = true;
        parameters[weight].fill(1);
        parameters[running_var].fill(1);
    }

    void forward(const Tensor& input, Tensor& output, const Pass& pass) override {
        BatchStatistics measured = statistics(pass, nullptr);
        if (pass.training) {
            // In two passes, so that nothing cancels.
            for_channels(BatchMeans{statistics(pass, sum(input, list(zero), nullptr, pass))});
            measured.sums = sum(input, list(mean), nullptr, pass);
        }
        for_channels(BatchGains{measured, values(weight), values(running_mean), values(running_var),
                                eps_, momentum_});
        if (output.size() > 0)
            setting_.backend.channel_map(
                {input.image(), list(mean), list(gain), values(bias), output.data()});
    }

    void backward(const Tensor& input, const Tensor& delta, std::span<Tensor* const> terms,
                  const Pass& pass) override {
        for (const Held held : {weight, bias}) parameters[held].reserve(Slot::gradient);
        for_channels(BatchGradients{statistics(pass, sum(input, list(mean), delta.data(), pass)),
                                    parameters[weight].slots().gradient,
                                    parameters[bias].slots().gradient, list(slope), list(offset)});
        for (const Tensor* term : terms)
            setting_.backend.channel_map({input.image(), list(mean), list(slope), list(offset),
                                          term->data(), delta.data(), list(gain)});
        if (pass.update == nullptr) return;
        for (const Held held : {weight, bias}) parameters[held].update(*pass.update);
    }

private:
    enum Held : std::size_t { weight, bias, running_mean, running_var };
    enum List : Index { zero, mean, inverse, gain, slope, offset, list_count };

    float* values(Held held) const { return parameters[held].slots().value; }
    float* list(List which) const { return lists_.get() + which * channels_; }

    template <class Formula>
    void for_channels(const Formula& formula) const {
        setting_.backend.map({1, channels_, formula});
    }

    BatchStatistics statistics(const Pass& pass, const float* sums) const {
        const Shape shape = setting_.layer.output;
        return {channels_,     static_cast<float>(pass.share.batch * shape.rows * shape.columns),
                sums,          list(mean),
                list(inverse), list(gain)};
    }

    const float* sum(const Tensor& input, const float* centre, const float* factors,
                     const Pass& pass) {
        float* const sums = pixel_sums_.sum(
            2 * channels_, input.samples(), pass.sample_grain, [&](const RowSums& out) {
                setting_.backend.channel_sums({input.image(), centre, factors, out});
            });
        setting_.over_replicas.run(sums, 2 * channels_, pass.share.idle);
        return sums;
    }

    float eps_;
    float momentum_;
    PixelSums pixel_sums_;
    Index channels_;
    Buffer lists_;  ///< [List][channel]
};

}  // namespace

std::unique_ptr<Stage> make_stage(const BatchNorm& spec, const StageSetting& setting) {
    return std::make_unique<BatchNormStage>(setting, spec);
}

}  // namespace ganglion
