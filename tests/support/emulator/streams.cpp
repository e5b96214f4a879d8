// Streams and events.

#include "tests/support/emulator/streams.hpp"

#include <list>

// NOLINTBEGIN(readability-identifier-naming)

using emulator::capture;
using emulator::status;

void CUstream_st::run_until(std::size_t count) {
    while (done < count) {
        const std::function<void()> work = std::move(waiting.front());
        waiting.pop_front();
        ++done;
        if (status() == cudaSuccess) work();
    }
}

struct CUevent_st {
    cudaStream_t stream = nullptr;
    std::size_t count = 0;
    bool is_captured = false;  ///< it then only orders the nodes of that capture

    void reach() const {
        if (stream != nullptr) stream->run_until(count);
    }
};

namespace emulator {
namespace {

std::list<CUstream_st> streams;  // they are kept, since an event may outlive its stream

}  // namespace

Counts& counts() {
    static Counts all;
    return all;
}

cudaError_t enqueue(cudaStream_t stream, std::function<void()> work, int Counts::*kind) {
    const bool launches = kind == &Counts::launches;
    int device = 0;
    cudaGetDevice(&device);
    if (launches && device != stream->device) return cudaErrorInvalidValue;
    auto counted = [launches, work = std::move(work)] {
        work();
        counts().finished_launches += launches ? 1 : 0;
    };
    if (capture().stream != stream) {
        ++(counts().*kind);
        stream->waiting.emplace_back(std::move(counted));
        return status();
    }
    capture().graph.nodes.emplace_back(std::move(counted));
    capture().graph.launches += launches ? 1 : 0;
    return capture().fault == cudaErrorStreamCaptureInvalidated ? capture().fault : status();
}

}  // namespace emulator

cudaError_t cudaDeviceSynchronize() {
    if (const cudaError_t error = emulator::forbid_in_capture()) return error;
    ++emulator::counts().waits;
    for (CUstream_st& stream : emulator::streams) stream.run_until(stream.given());
    return status();
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
    *stream = &emulator::streams.emplace_back();
    cudaGetDevice(&(*stream)->device);
    return status();
}

cudaError_t cudaStreamDestroy(cudaStream_t /*stream*/) { return status(); }

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    if (const cudaError_t error = emulator::forbid_in_capture()) return error;
    ++emulator::counts().waits;
    stream->run_until(stream->given());
    return status();
}

/// In CUDA, a stream that waits for a captured event joins the capture, and the first stream must
/// wait for it in turn. The back end never forks a capture, so here a fork counts as unjoined.
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
    const bool captures = capture().stream == stream;
    if (event->is_captured) {
        if (capture().stream == nullptr) return cudaErrorInvalidValue;
        if (!captures) capture().fault = cudaErrorStreamCaptureUnjoined;
    } else if (captures && event->stream != nullptr) {
        return capture().refuse(cudaErrorStreamCaptureIsolation);
    } else if (!captures) {
        stream->waiting.emplace_back([point = *event] { point.reach(); });
    }
    return status();
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
    *event = new CUevent_st;
    return status();
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    delete event;
    return status();
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    *event = {stream, stream->given(), capture().stream == stream};
    return status();
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    if (event->is_captured) return capture().refuse(cudaErrorCapturedEvent);
    if (const cudaError_t error = emulator::forbid_in_capture()) return error;
    ++emulator::counts().waits;
    event->reach();
    return status();
}

// NOLINTEND(readability-identifier-naming)
