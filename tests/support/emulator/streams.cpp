// Streams and events.

#include "tests/support/emulator/streams.hpp"

#include <list>
#include <set>
#include <thread>

namespace emulator {
namespace {

std::list<CUstream_st> streams;  // they are kept, since an event may outlive its stream
std::set<cudaStream_t> with_groups;

void begin_ready_groups() {
    for (cudaStream_t stream : with_groups) {
        for (Step& step : stream->waiting) {
            if (step.begin && !step.attempt && status() == cudaSuccess) step.attempt = step.begin();
            if (step.awaited == nullptr || step.awaited->done < step.count) break;
        }
    }
}

bool take(Step& step) {
    if (step.awaited != nullptr) return step.awaited->advance(step.count);
    if (step.attempt) return step.attempt();
    step.work();
    return true;
}

/// A wait that is polled counts once, when it ends.
cudaError_t poll(cudaStream_t stream, std::size_t count) {
    if (const cudaError_t error = forbid_in_capture()) return error;
    if (stream != nullptr && !stream->advance(count)) {
        move_groups_on();
        return cudaErrorNotReady;
    }
    ++counts().waits;
    return status();
}

cudaError_t block(cudaStream_t stream, std::size_t count) {
    cudaError_t result = cudaSuccess;
    while ((result = poll(stream, count)) == cudaErrorNotReady) std::this_thread::yield();
    return result;
}

cudaError_t give(cudaStream_t stream, Step step, int Counts::*kind) {
    Branch* const branch = capture().branch_of(stream);
    if (branch == nullptr) {
        ++(counts().*kind);
        stream->add(std::move(step));
        return status();
    }
    branch->steps.push_back(std::move(step));
    capture().graph.launches += kind == &Counts::launches ? 1 : 0;
    return capture().fault != cudaSuccess ? capture().fault : status();
}

}  // namespace

Counts& counts() {
    static Counts all;
    return all;
}

cudaStream_t new_stream() {
    cudaStream_t stream = &streams.emplace_back();
    cudaGetDevice(&stream->device);
    return stream;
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
    return give(stream, {.work = std::move(counted)}, kind);
}

cudaError_t enqueue_group(cudaStream_t stream, std::function<Attempt()> begin) {
    return give(stream, {.begin = std::move(begin)}, &Counts::groups);
}

bool move_groups_on() {
    std::erase_if(with_groups, [](cudaStream_t each) { return each->done >= each->groups_end; });
    for (cudaStream_t stream : with_groups) stream->advance(stream->groups_end);
    return !with_groups.empty();
}

bool is_capturing(cudaStream_t stream) { return capture().branch_of(stream) != nullptr; }

}  // namespace emulator

// NOLINTBEGIN(readability-identifier-naming)

using emulator::capture;
using emulator::status;

void CUstream_st::add(emulator::Step step) {
    if (!waiting.emplace_back(std::move(step)).begin) return;
    groups_end = given();
    emulator::with_groups.insert(this);
    emulator::begin_ready_groups();
}

bool CUstream_st::advance(std::size_t count) {
    while (done < count) {
        if (status() == cudaSuccess && !emulator::take(waiting.front())) return false;
        waiting.pop_front();
        ++done;
        emulator::begin_ready_groups();
    }
    return true;
}

struct CUevent_st {
    cudaStream_t stream = nullptr;
    std::size_t count = 0;
    int capture = 0;  ///< if it was recorded in one, it only orders the steps of that capture
};

cudaError_t cudaDeviceSynchronize() {
    if (const cudaError_t error = emulator::forbid_in_capture()) return error;
    const int waits = emulator::counts().waits;
    for (CUstream_st& stream : emulator::streams) emulator::block(&stream, stream.given());
    emulator::counts().waits = waits + 1;
    return status();
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned /*flags*/,
                                         int /*priority*/) {
    *stream = emulator::new_stream();
    return status();
}

cudaError_t cudaStreamDestroy(cudaStream_t /*stream*/) { return status(); }

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    return emulator::block(stream, stream->given());
}

cudaError_t cudaStreamQuery(cudaStream_t stream) { return emulator::poll(stream, stream->given()); }

/// A stream that waits for a captured event joins the capture.
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
    if (event->stream == nullptr) return status();
    emulator::Step wait{.awaited = event->stream, .count = event->count};
    if (event->capture == 0) {
        if (emulator::is_capturing(stream))
            return capture().refuse(cudaErrorStreamCaptureIsolation);
        stream->add(std::move(wait));
        return status();
    }
    if (!capture().is_open() || event->capture != capture().serial) return cudaErrorInvalidValue;
    std::vector<emulator::Branch>& branches = capture().graph.branches;
    if (!emulator::is_capturing(stream)) branches.push_back({stream});
    capture().branch_of(stream)->steps.push_back(std::move(wait));
    std::size_t& joined = capture().branch_of(event->stream)->joined;
    if (stream == branches[0].source) joined = std::max(joined, event->count);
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
    const emulator::Branch* const branch = capture().branch_of(stream);
    *event = branch != nullptr ? CUevent_st{stream, branch->steps.size(), capture().serial}
                               : CUevent_st{stream, stream->given()};
    return status();
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    if (event->capture != 0) return capture().refuse(cudaErrorCapturedEvent);
    return emulator::block(event->stream, event->count);
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
    if (event->capture != 0) return capture().refuse(cudaErrorCapturedEvent);
    return emulator::poll(event->stream, event->count);
}

// NOLINTEND(readability-identifier-naming)
