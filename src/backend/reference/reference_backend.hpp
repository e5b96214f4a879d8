#pragma once

#include "backend/backend.hpp"

namespace ganglion {

/// The arithmetic as plain loops on one thread. This is the specification.
class ReferenceBackend : public Backend {
public:
    explicit ReferenceBackend(BackendKind its_kind = BackendKind::reference) : Backend(its_kind) {}

    std::string target() const override { return "scalar"; }
    void run(const Task& task) override;

    Buffer allocate(Index count) override;
    void upload(std::span<const float> from, float* to) override;
    void download(const float* from, std::span<float> to) override;

protected:
    // The kernels. Those of AddRows and ConvGradientCopy only run other tasks.
    void compute(const DenseForward& task);
    void compute(const DenseBackward& task);
    void compute(const SumRows& task);
    void compute(const SumSquares& task);

    void compute(const ConvForward& task);
    void compute(const ConvInputGradient& task);
    void compute(const ConvWeightGradient& task);
    void compute(const ConvGradientCopy& task);
    void compute(const PoolForward& task);
    void compute(const PoolBackward& task);
    void compute(const ChannelSums& task);
    void compute(const ChannelMap& task);
    void compute(const Resample& task);

    void compute(const AttentionForward& task);
    void compute(const AttentionBackward& task);
    void compute(const Map& task);
    void compute(const Fold& task);

    void compute(const RoundedProduct& task);
    void compute(const RoundedAttentionForward& task);
    void compute(const RoundedAttentionBackward& task);

    void compute(const Clear& task);
    void compute(const CopyValues& task);
    void compute(const AddValues& task);
    void compute(const AddRows& task);
    void compute(const ApplyActivation& task);
    void compute(const ActivationGradient& task);
    void compute(const ApplyDropout& task);
    void compute(const ApplyUpdates& updates);
};

template <class Body>
void for_each_position(const Strided& view, Body body) {
    for (Index channel = 0; channel < view.size[1]; ++channel) {
        for (Index row = 0; row < view.size[2]; ++row) {
            for (Index column = 0; column < view.size[3]; ++column) {
                for (Index sample = 0; sample < view.size[0]; ++sample) {
                    body(Position{sample, channel, row, column});
                }
            }
        }
    }
}

}  // namespace ganglion
