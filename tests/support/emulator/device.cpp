// Devices, streams and events.

#include <array>
#include <cstdlib>
#include <deque>
#include <list>

#include "tests/support/emulator/emulator.hpp"

// NOLINTBEGIN(readability-identifier-naming)

struct CUstream_st {
    std::deque<std::function<void()>> waiting;
    std::size_t done = 0;

    std::size_t given() const { return done + waiting.size(); }

    void run_until(std::size_t count) {
        while (done < count) {
            const std::function<void()> work = std::move(waiting.front());
            waiting.pop_front();
            ++done;
            if (emulator::status() == cudaSuccess) work();
        }
    }
};

struct CUevent_st {
    cudaStream_t stream = nullptr;
    std::size_t count = 0;

    void reach() const {
        if (stream != nullptr) stream->run_until(count);
    }
};

namespace emulator {
namespace {

std::string failure;
std::list<CUstream_st> streams;  // they are kept, since an event may outlive its stream

long long setting(const char* name, long long otherwise) {
    const char* text = std::getenv(name);
    return text != nullptr ? std::atoll(text) : otherwise;
}

}  // namespace

Settings& settings() {
    static Settings all{
        static_cast<int>(setting("EMULATED_GPUS", 4)),
        static_cast<int>(setting("EMULATED_PROCESSORS", 4)),
        static_cast<std::size_t>(setting("EMULATED_BYTES", 1LL << 33)),
        setting("EMULATED_CUDA_AWARE", 0) != 0,
        static_cast<Settings::Order>(setting("EMULATED_ORDER", Settings::alternating)),
        static_cast<int>(setting("EMULATED_FRACTION_BITS", 10))};
    return all;
}

void fail(const std::string& cause) {
    if (failure.empty()) failure = cause;
}

cudaError_t status() { return failure.empty() ? cudaSuccess : cudaErrorLaunchFailure; }

cudaError_t enqueue(cudaStream_t stream, std::function<void()> work) {
    stream->waiting.push_back(std::move(work));
    return status();
}

}  // namespace emulator

using emulator::settings;
using emulator::status;

const char* cudaGetErrorString(cudaError_t error) {
    constexpr std::array texts{"no error", "invalid argument", "out of memory",
                               "invalid configuration argument",
                               "no CUDA-capable device is detected"};
    return error == cudaErrorLaunchFailure ? emulator::failure.c_str() : texts.at(error);
}

cudaError_t cudaDriverGetVersion(int* version) {
    *version = 1;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
    if (settings().devices == 0) return cudaErrorNoDevice;
    *count = settings().devices;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
    *properties = {"emulated GPU", {{static_cast<char>(device)}}, 9, 0, settings().processors};
    return cudaSetDevice(device);
}

cudaError_t cudaSetDevice(int device) {
    return 0 <= device && device < settings().devices ? status() : cudaErrorInvalidValue;
}

cudaError_t cudaDeviceSynchronize() {
    for (CUstream_st& stream : emulator::streams) stream.run_until(stream.given());
    return status();
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
    *stream = &emulator::streams.emplace_back();
    return status();
}

cudaError_t cudaStreamDestroy(cudaStream_t /*stream*/) { return status(); }

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    stream->run_until(stream->given());
    return status();
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
    return emulator::enqueue(stream, [point = *event] { point.reach(); });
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
    *event = {stream, stream->given()};
    return status();
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    event->reach();
    return status();
}

// NOLINTEND(readability-identifier-naming)
