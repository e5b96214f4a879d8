// A step's inputs and its loss travel in a stream of their own, and its kernels are a CUDA graph.

#include <utility>

#include "backend/cuda/capture.hpp"
#include "backend/cuda/cuda_backend.hpp"

namespace ganglion::gpu {
namespace {

class CudaStepSlot final : public StepSlot {
public:
    explicit CudaStepSlot(Device& device) : device_(device) {}

    std::span<float> inputs(Index floats) override {
        wait();
        floats_ = floats;
        return std::span(on_host_.floats(floats), floats);
    }

    float* upload() override {
        float* const place = on_device_.floats(floats_);
        if (floats_ == 0) return place;
        is_busy_ = true;
        copies_.copy(on_host_.floats(floats_), place, floats_, cudaMemcpyHostToDevice);
        uploaded_.record(copies_);
        uploaded_.precede(device_.stream);
        return place;
    }

    void capture(const std::function<void()>& work) override {
        forget_capture();
        Capture capture(device_.stream);
        work();
        graph_ = capture.finish();
        scratch_ = device_.scratch_addresses();
    }

    /// The graph holds the address of the scratch memory, which other calls may have moved.
    bool can_replay() override { return graph_ && scratch_ == device_.scratch_addresses(); }

    void replay() override {
        check(cudaGraphLaunch(graph_.get(), device_.stream.get()), "cudaGraphLaunch");
    }

    void forget_capture() override { graph_.reset(); }

    void end(const StepOutcome* outcome) override {
        is_busy_ = true;
        ended_.record(device_.stream);
        ended_.precede(copies_);
        if (outcome != nullptr)
            copies_.copy(&outcome->loss, outcome_.get(), 2, cudaMemcpyDeviceToHost);
    }

    StepOutcome outcome() override {
        wait();
        return {outcome_[0], outcome_[1]};
    }

private:
    void wait() {
        if (std::exchange(is_busy_, false)) device_.wait_for(copies_);
    }

    Device& device_;
    Stream copies_;
    Event uploaded_;
    Event ended_;
    bool is_busy_ = false;
    Index floats_ = 0;
    Growing<pinned_floats> on_host_;
    Growing<device_floats> on_device_;
    Buffer outcome_ = pinned_floats(2);
    Owned<cudaGraphExec_t> graph_{nullptr, cudaGraphExecDestroy};
    std::array<const float*, 2> scratch_{};
};

}  // namespace

std::unique_ptr<StepSlot> CudaBackend::make_step_slot() {
    return std::make_unique<CudaStepSlot>(device_);
}

}  // namespace ganglion::gpu
