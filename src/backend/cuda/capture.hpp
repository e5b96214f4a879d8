#pragma once

#include "backend/cuda/runtime.hpp"

namespace ganglion::gpu {

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cudaError_t (*)(Handle)>;

/// Puts a stream's work into a graph, from construction until finish().
class Capture {
public:
    /// Other threads of the program stay free to allocate and to wait.
    explicit Capture(const Stream& stream) : stream_(stream.get()) {
        check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal),
              "cudaStreamBeginCapture");
    }
    Capture(const Capture&) = delete;
    Capture& operator=(const Capture&) = delete;

    /// A capture that has failed must be ended too, before the stream can run anything.
    ~Capture() {
        if (is_open_) cudaStreamEndCapture(stream_, &graph_);
        if (graph_ != nullptr) cudaGraphDestroy(graph_);
        cudaGetLastError();  // clears it, or a later call of cuBLAS could report it as its own
    }

    Owned<cudaGraphExec_t> finish() {
        is_open_ = false;
        check(cudaStreamEndCapture(stream_, &graph_), "cudaStreamEndCapture");
        cudaGraphExec_t ready = nullptr;
        check(
            cudaGraphInstantiateWithFlags(&ready, graph_, cudaGraphInstantiateFlagUseNodePriority),
            "cudaGraphInstantiate");
        return {ready, cudaGraphExecDestroy};
    }

private:
    cudaStream_t stream_;
    cudaGraph_t graph_ = nullptr;
    bool is_open_ = true;
};

}  // namespace ganglion::gpu
