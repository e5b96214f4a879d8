#include "backend/cuda/runtime.hpp"

#include <atomic>
#include <cstring>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "backend/gpu.hpp"
#include "base/text.hpp"

namespace ganglion {
namespace gpu {
namespace {

/// Counts at least one float, so that even an empty buffer is not null.
std::size_t buffer_bytes(Index floats) { return std::max<Index>(floats, 1) * sizeof(float); }

/// The GPU that this process chose first, or -1.
std::atomic<int> own_gpu = -1;

/// The result of a query.
bool has_ended(cudaError_t status, const char* call) {
    if (status != cudaErrorNotReady) check(status, call);
    return status == cudaSuccess;
}

}  // namespace

void use_own_gpu() {
    int current = 0;
    check(cudaGetDevice(&current), "cudaGetDevice");
    if (own_gpu >= 0 && current != own_gpu) check(cudaSetDevice(own_gpu), "cudaSetDevice");
}

void check(cudaError_t status, const char* call) {
    if (status != cudaSuccess)
        throw RunError(fmt::format("CUDA: {} failed: {}", call, cudaGetErrorString(status)));
}

// Deleters cannot throw. Freeing fails only after a GPU fault, which another call reports.

Buffer device_floats(Index count) {
    use_own_gpu();
    void* memory = nullptr;
    const cudaError_t status = cudaMalloc(&memory, buffer_bytes(count));
    if (status == cudaErrorMemoryAllocation) {
        throw RunError(fmt::format(
            "the GPU is out of memory, with {} more to allocate. Spread the job over more GPUs, or "
            "make the model or the batch smaller",
            format_bytes(static_cast<double>(buffer_bytes(count)))));
    }
    check(status, "cudaMalloc");
    return {static_cast<float*>(memory), [](float* held) {
                cudaSetDevice(own_gpu);
                cudaFree(held);
            }};
}

Buffer pinned_floats(Index count) {
    use_own_gpu();
    void* memory = nullptr;
    check(cudaMallocHost(&memory, buffer_bytes(count)), "cudaMallocHost");
    return {static_cast<float*>(memory), [](float* held) {
                cudaSetDevice(own_gpu);
                cudaDeviceSynchronize();
                cudaFreeHost(held);
            }};
}

std::size_t most_shared_bytes() {
    use_own_gpu();
    int device = 0;
    int bytes = 0;
    check(cudaGetDevice(&device), "cudaGetDevice");
    check(cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device),
          "cudaDeviceGetAttribute");
    return bytes;
}

Stream::Stream(Priority priority) {
    use_own_gpu();
    // Lower numbers go first.
    check(
        cudaStreamCreateWithPriority(&stream_, cudaStreamNonBlocking, priority == urgent ? -1 : 0),
        "cudaStreamCreate");
}

Stream::~Stream() { cudaStreamDestroy(stream_); }

cudaStream_t Stream::get() const {
    use_own_gpu();
    return stream_;
}

void Stream::wait() const { check(cudaStreamSynchronize(get()), "cudaStreamSynchronize"); }

bool Stream::is_done() const { return has_ended(cudaStreamQuery(get()), "cudaStreamQuery"); }

Event::Event() {
    use_own_gpu();
    check(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming), "cudaEventCreate");
}

Event::~Event() { cudaEventDestroy(event_); }

void Event::record(const Stream& stream) const {
    check(cudaEventRecord(event_, stream.get()), "cudaEventRecord");
}

void Event::wait() const { check(cudaEventSynchronize(event_), "cudaEventSynchronize"); }

bool Event::is_done() const { return has_ended(cudaEventQuery(event_), "cudaEventQuery"); }

void Event::precede(const Stream& stream) const {
    check(cudaStreamWaitEvent(stream.get(), event_, 0), "cudaStreamWaitEvent");
}

}  // namespace gpu

Gpu open_gpu(int node_rank) {
    const auto refuse = [](const std::string& cause) {
        throw SettingError("run.backend",
                           fmt::format("is \"cuda\", but {}. To run on the CPU, with "
                                       "the same bits, use --backend openmp",
                                       cause));
    };
    int count = 0;
    if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess || count < 1) {
        int driver = 0;
        gpu::check(cudaDriverGetVersion(&driver), "cudaDriverGetVersion");
        refuse(fmt::format("this node has no usable GPU ({})",
                           driver == 0 ? "it has no NVIDIA driver" : cudaGetErrorString(status)));
    }
    int none = -1;
    gpu::own_gpu.compare_exchange_strong(none, node_rank % count);
    const int number = gpu::own_gpu;
    cudaDeviceProp properties{};
    gpu::check(cudaGetDeviceProperties(&properties, number), "cudaGetDeviceProperties");
    Gpu opened{number, properties.name, {}, properties.multiProcessorCount};
    std::memcpy(opened.uuid.data(), properties.uuid.bytes, opened.uuid.size());
    if (properties.major < 8) {
        refuse(fmt::format("GPU {} ({}) has compute capability {}.{}, and the kernels need 8.0",
                           number, opened.name, properties.major, properties.minor));
    }
    std::size_t free = 0;
    std::size_t total = 0;
    cudaError_t status = cudaSetDevice(number);
    if (status == cudaSuccess) status = cudaMemGetInfo(&free, &total);
    if (status != cudaSuccess) {
        refuse(fmt::format("GPU {} ({}) cannot be used: {}", number, opened.name,
                           cudaGetErrorString(status)));
    }
    opened.generation = properties.major;
    opened.free_bytes = static_cast<double>(free);
    return opened;
}

}  // namespace ganglion
