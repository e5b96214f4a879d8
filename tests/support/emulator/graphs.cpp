// Stream capture and graphs. streams.cpp and memory.cpp refuse the calls that a capture forbids.

#include <map>
#include <utility>

#include "tests/support/emulator/streams.hpp"

namespace emulator {

Capture& capture() {
    thread_local Capture own;
    return own;
}

cudaError_t forbid_in_capture() {
    return capture().is_open() ? capture().refuse(cudaErrorStreamCaptureUnsupported) : cudaSuccess;
}

}  // namespace emulator

// NOLINTBEGIN(readability-identifier-naming)

using emulator::capture;
using emulator::status;

struct CUgraphExec_st {
    CUgraph_st graph;
    std::vector<cudaStream_t> streams;  ///< for each branch; the first is that of a launch
};

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
    if (capture().is_open()) return cudaErrorIllegalState;
    if (status() == cudaSuccess) capture() = {{{{stream}}}, cudaSuccess, capture().serial + 1};
    return status();
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
    *graph = nullptr;
    if (!capture().is_open() || capture().graph.branches[0].source != stream)
        return cudaErrorIllegalState;
    CUgraph_st ended = std::exchange(capture().graph, {});
    if (capture().fault != cudaSuccess) return capture().fault;
    for (const emulator::Branch& branch : ended.branches) {
        if (branch.source != stream && branch.joined < branch.steps.size())
            return cudaErrorStreamCaptureUnjoined;
    }
    *graph = new CUgraph_st(std::move(ended));
    return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* ready, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
    if (!emulator::settings().has_graphs) return cudaErrorMemoryAllocation;
    *ready = new CUgraphExec_st{*graph, {nullptr}};
    while ((*ready)->streams.size() < graph->branches.size())
        (*ready)->streams.push_back(emulator::new_stream());
    return status();
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t ready, cudaStream_t stream) {
    if (emulator::is_capturing(stream)) return emulator::forbid_in_capture();
    ++emulator::counts().replays;
    emulator::counts().replayed_launches += ready->graph.launches;
    ready->streams[0] = stream;
    const std::vector<emulator::Branch>& branches = ready->graph.branches;
    std::map<cudaStream_t, std::pair<cudaStream_t, std::size_t>> starts;  // by a branch's source
    for (std::size_t i = 0; i < branches.size(); ++i)
        starts[branches[i].source] = {ready->streams[i], ready->streams[i]->given()};
    for (const emulator::Branch& branch : branches) {
        for (emulator::Step step : branch.steps) {
            if (step.awaited != nullptr) {
                step.count += starts[step.awaited].second;
                step.awaited = starts[step.awaited].first;
            }
            starts[branch.source].first->add(std::move(step));
        }
    }
    return status();
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    delete graph;
    return status();
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t ready) {
    delete ready;
    return status();
}

// NOLINTEND(readability-identifier-naming)
