// Devices, and their errors.

#include <array>
#include <cstdlib>

#include "tests/support/emulator/emulator.hpp"

// NOLINTBEGIN(readability-identifier-naming)

namespace emulator {
namespace {

std::string failure;
thread_local int current_device = 0;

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
        static_cast<int>(setting("EMULATED_FRACTION_BITS", 10)),
        setting("EMULATED_GRAPHS", 1) != 0,
        static_cast<int>(setting("EMULATED_GENERATION", 9)),
        static_cast<int>(setting("EMULATED_FIRST_GPU", 0))};
    return all;
}

void fail(const std::string& cause) {
    if (failure.empty()) failure = cause;
}

void forget_failure() {
    cudaDeviceSynchronize();
    failure.clear();
}

cudaError_t status() { return failure.empty() ? cudaSuccess : cudaErrorLaunchFailure; }

}  // namespace emulator

using emulator::settings;
using emulator::status;

const char* cudaGetErrorString(cudaError_t error) {
    constexpr std::array texts{"no error",
                               "invalid argument",
                               "out of memory",
                               "invalid configuration argument",
                               "no CUDA-capable device is detected",
                               "the stream is not in that state",
                               "a capture forbids this call",
                               "an earlier call has spoilt the capture",
                               "the capture has a stream that was not joined",
                               "a capture cannot wait for work outside it",
                               "the event was recorded in a capture",
                               "the work is not yet done"};
    return error == cudaErrorLaunchFailure ? emulator::failure.c_str() : texts.at(error);
}

cudaError_t cudaGetLastError() { return status(); }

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
    *properties = {"emulated GPU",
                   {{static_cast<char>(settings().first_device + device)}},
                   settings().generation,
                   0,
                   settings().processors};
    return 0 <= device && device < settings().devices ? status() : cudaErrorInvalidValue;
}

cudaError_t cudaSetDevice(int device) {
    if (device < 0 || device >= settings().devices) return cudaErrorInvalidValue;
    emulator::current_device = device;
    return status();
}

cudaError_t cudaGetDevice(int* device) {
    *device = emulator::current_device;
    return cudaSuccess;
}

// NOLINTEND(readability-identifier-naming)
