#include "layers/stage.hpp"

namespace ganglion {
namespace {

/// The mask is a function of the step, so the backward pass draws it again and nothing is stored.
class DropoutStage final : public Stage {
public:
    DropoutStage(const StageSetting& setting, double rate) : Stage(setting), rate_(rate) {}

    void forward(const Tensor& input, Tensor& output, const Pass& pass) override {
        apply(input, output, pass);
    }

    void backward(const Tensor& /*input*/, const Tensor& delta, std::span<Tensor* const> terms,
                  const Pass& pass) override {
        if (!terms.empty()) apply(delta, *terms[0], pass);
    }

private:
    void apply(const Tensor& from, Tensor& to, const Pass& pass) const {
        for (const Box& box : to.boxes()) {
            const DropoutMask mask{
                setting_.seed,
                setting_.position,
                pass.step,
                rate_,
                setting_.layer.output,
                {pass.share.first, box.channels.begin, box.rows.begin, box.columns.begin}};
            if (pass.training) {
                setting_.backend.dropout(mask, from.view(box), to.view(box));
            } else {
                setting_.backend.copy(from.view(box), to.view(box));
            }
        }
    }

    double rate_;
};

}  // namespace

std::unique_ptr<Stage> make_stage(const Dropout& spec, const StageSetting& setting) {
    return std::make_unique<DropoutStage>(setting, spec.rate);
}

}  // namespace ganglion
