#include <cmath>

#include "backend/activation.hpp"
#include "backend/random.hpp"
#include "comm/exchange.hpp"
#include "layers/pixel_sums.hpp"

namespace ganglion {
namespace {

/// A rank's band of rows with every filter, or its filters on the whole image.
class ConvStage final : public Stage {
public:
    explicit ConvStage(const StageSetting& setting)
        : Stage(setting),
          window_(setting.layer.window),
          filters_(held_channels(setting)),
          taps_(setting.layer.input.channels * window_.kernel.size()),
          ghost_delta_(setting.ranks, setting.backend, setting.placed.writes,
                       setting.placed.backward_reads),
          pixel_sums_(setting) {
        applies_activation = !needs_input(setting.layer.activation);
        const Index all = setting.layer.output.channels;
        add_parameter(
            "weight",
            {all, setting.layer.input.channels, window_.kernel.rows, window_.kernel.columns},
            Purpose::weight);
        add_parameter("bias", {all}, Purpose::bias);
        for (const Term& term : setting.placed.input_gradient.of(setting.ranks.rank())) {
            const Range summed{term.node.begin * setting.layer.grain,
                               term.node.end * setting.layer.grain};
            term_filters_.push_back(
                (setting.placed.banded() ? filters_ : intersect(summed, filters_))
                    .shifted(-filters_.begin));
        }
    }

    void forward(const Tensor& input, Tensor& output, const Pass& /*pass*/) override {
        if (output.size() == 0) return;
        setting_.backend.conv_forward(
            {window_, input.image(), output.image(), weight().slots().value, bias().slots().value,
             applies_activation ? setting_.layer.activation : Activation::identity});
    }

    void backward(const Tensor& /*input*/, const Tensor& delta, std::span<Tensor* const> terms,
                  const Pass& /*pass*/) override {
        if (setting_.position == 0) return;
        const Tensor& padded = ghost_delta_.run(delta);
        for (std::size_t term = 0; term < terms.size(); ++term) {
            setting_.backend.conv_input_gradient({window_, padded.image(), terms[term]->image(),
                                                  weight().slots().value, term_filters_[term],
                                                  setting_.layer.grain});
        }
    }

    void finish_backward(const Tensor& input, const Tensor& delta, const Pass& pass) override {
        const Index count = filters_.size();
        float* const sums = pixel_sums_.sum(
            (taps_ + 1) * count, delta.samples(), pass.sample_grain, [&](const RowSums& out) {
                setting_.backend.conv_weight_gradient({window_, input.image(), delta.image(), out});
            });
        for (Parameter& parameter : parameters) parameter.reserve(Slot::gradient);
        setting_.backend.copy(run_view(sums + taps_ * count, count),
                              run_view(bias().slots().gradient, count));
        // From [kernel position][channel][filter] to [filter][channel][kernel position].
        const Index channels = setting_.layer.input.channels;
        const Index area = window_.kernel.size();
        setting_.backend.copy(
            {sums, {1, count, channels, area}, {0, 1, count, channels * count}},
            {weight().slots().gradient, {1, count, channels, area}, {0, taps_, area, 1}});
        if (pass.update == nullptr) return;
        for (Parameter& parameter : parameters) parameter.update(*pass.update);
    }

private:
    Parameter& weight() { return parameters[0]; }
    Parameter& bias() { return parameters[1]; }

    /// Uniform within 1 / sqrt(taps), as in PyTorch.
    void add_parameter(const char* name, const std::vector<Index>& shape, Purpose purpose) {
        Parameter& parameter = parameters.emplace_back(setting_.backend, name, shape, filters_);
        parameter.owned = setting_.placed.owners.of(setting_.ranks.rank());
        const RandomStream stream(setting_.seed, purpose, setting_.position);
        const auto bound = static_cast<float>(1 / std::sqrt(static_cast<double>(taps_)));
        parameter.write(Slot::value, [&](Range rows, std::span<float> values) {
            for (Index filter = rows.begin; filter < rows.end; ++filter)
                stream.uniform(filter, {0, parameter.width()}, bound,
                               &values[(filter - rows.begin) * parameter.width()]);
        });
    }

    SlidingWindow window_;
    Range filters_;
    Index taps_;
    Fetch ghost_delta_;
    PixelSums pixel_sums_;
    std::vector<Range> term_filters_;  ///< among this rank's, for each term of the input gradient
};

}  // namespace

std::unique_ptr<Stage> make_stage(const Conv& /*spec*/, const StageSetting& setting) {
    return std::make_unique<ConvStage>(setting);
}

}  // namespace ganglion
