#include "comm/exchange.hpp"
#include "layers/stage.hpp"

namespace ganglion {
namespace {

/// Going backward, a rank fetches every window that meets its own inputs, so that no partial
/// gradients are added between ranks.
class PoolStage final : public Stage {
public:
    PoolStage(const StageSetting& setting, bool largest)
        : Stage(setting),
          largest_(largest),
          winners_(setting.backend, setting.placed.writes.boxes[setting.ranks.rank()],
                   Order::channels_last),
          ghost_delta_(setting.ranks, setting.backend, setting.placed.writes,
                       setting.placed.backward_reads),
          ghost_winners_(setting.ranks, setting.backend, setting.placed.writes,
                         setting.placed.backward_reads) {
        undoes_activation = true;
    }

    void forward(const Tensor& input, Tensor& output, const Pass& /*pass*/) override {
        if (largest_) winners_.resize(output.samples());
        if (output.size() == 0) return;
        setting_.backend.pool_forward({setting_.layer.window, setting_.layer.input, input.image(),
                                       output.image(), winners_.data()});
    }

    void backward(const Tensor& /*input*/, const Tensor& delta, std::span<Tensor* const> terms,
                  const Pass& pass) override {
        if (setting_.position == 0) return;
        const Tensor& deltas = ghost_delta_.run(delta);
        const float* winners = largest_ ? ghost_winners_.run(winners_).data() : nullptr;
        for (const Tensor* term : terms)
            setting_.backend.pool_backward({setting_.layer.window, deltas.image(), winners,
                                            term->image(), pass.undo, pass.saved});
    }

private:
    bool largest_;
    Tensor winners_;
    Fetch ghost_delta_;
    Fetch ghost_winners_;
};

}  // namespace

std::unique_ptr<Stage> make_stage(const MaxPool& /*spec*/, const StageSetting& setting) {
    return std::make_unique<PoolStage>(setting, true);
}

std::unique_ptr<Stage> make_stage(const AvgPool& /*spec*/, const StageSetting& setting) {
    return std::make_unique<PoolStage>(setting, false);
}

}  // namespace ganglion
