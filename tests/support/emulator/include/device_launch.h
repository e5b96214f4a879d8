#pragma once

// What a kernel sees, and how it is launched.

// NOLINTBEGIN(readability-identifier-naming)

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <vector>

#include <driver_types.h>
#include <tensor_cores.h>

#define __host__
#define __device__
#define __global__
#define __shared__
#define __forceinline__ inline
#define __launch_bounds__(...)

struct alignas(16) float4 {
    float x, y, z, w;
};

struct alignas(8) float2 {
    float x, y;
};

struct alignas(8) uint2 {
    unsigned x, y;
};

struct dim3 {
    unsigned x = 1, y = 1, z = 1;
};

inline dim3 threadIdx, blockIdx, blockDim, gridDim;

void __syncthreads();
float __shfl_xor_sync(unsigned lanes, float value, int flipped_bits);
std::size_t __cvta_generic_to_shared(const void* place);
void* __cvta_shared_to_generic(std::size_t address);

inline float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }
inline unsigned __umulhi(unsigned a, unsigned b) { return std::uint64_t{a} * b >> 32U; }
inline std::uint64_t __umul64hi(std::uint64_t a, std::uint64_t b) {
    return static_cast<unsigned __int128>(a) * b >> 64U;
}

struct cudaDeviceProp {
    char name[256];
    struct {
        char bytes[16];
    } uuid;
    int major, minor, multiProcessorCount;
};

struct cudaLaunchConfig_t {
    dim3 gridDim, blockDim;
    std::size_t dynamicSmemBytes;
    cudaStream_t stream;
};

enum cudaDeviceAttr { cudaDevAttrMaxSharedMemoryPerBlockOptin };
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize };

cudaError_t cudaGetDevice(int* device);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device);
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device);

namespace emulator {

/// Tells kernels apart.
using Kernel = void (*)();

cudaError_t allow_shared_bytes(Kernel function, int bytes);

/// `words` are those of the arguments. Any of them may be a pointer.
cudaError_t launch(const cudaLaunchConfig_t& config, Kernel function,
                   std::vector<const void*> words, std::function<void()> thread);

template <class Argument>
void add_words(Argument argument, std::vector<const void*>& words) {
#if __has_builtin(__builtin_clear_padding)
    __builtin_clear_padding(&argument);
#endif
    words.resize(words.size() + (sizeof(Argument) + 7) / 8);
    std::memcpy(&words.back() - (sizeof(Argument) - 1) / 8, &argument, sizeof(Argument));
}

}  // namespace emulator

template <class... Parameters>
cudaError_t cudaFuncSetAttribute(void (*kernel)(Parameters...), cudaFuncAttribute /*attribute*/,
                                 int value) {
    return emulator::allow_shared_bytes(reinterpret_cast<emulator::Kernel>(kernel), value);
}

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               Arguments... arguments) {
    std::vector<const void*> words;
    (emulator::add_words<Parameters>(arguments, words), ...);
    return emulator::launch(*config, reinterpret_cast<emulator::Kernel>(kernel), std::move(words),
                            [=] { kernel(arguments...); });
}

// NOLINTEND(readability-identifier-naming)
