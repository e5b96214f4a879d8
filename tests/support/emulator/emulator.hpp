#pragma once

// The emulator's settings, and what its parts share.

#include <string>

#include <cuda_runtime.h>

namespace emulator {

/// Each starts from the environment variable named beside it.
struct Settings {
    enum Order { ascending, descending, alternating };

    int devices;        ///< EMULATED_GPUS
    int processors;     ///< EMULATED_PROCESSORS
    std::size_t bytes;  ///< EMULATED_BYTES, of each device
    bool cuda_aware;    ///< EMULATED_CUDA_AWARE, of MPI
    Order order;        ///< EMULATED_ORDER, of threads and of blocks; it alternates by launch
    int fraction_bits;  ///< EMULATED_FRACTION_BITS, of TF32
    std::size_t launches = 0;
};

Settings& settings();

/// Every byte of fresh memory. Four of them are a NaN.
constexpr int poison = 0xFF;

/// As on a GPU, all later work is dropped, and each later call returns the error.
void fail(const std::string& cause);
cudaError_t status();

/// The work is put off until something waits for it, which is the latest that CUDA allows.
cudaError_t enqueue(cudaStream_t stream, std::function<void()> work);

bool is_device_memory(const void* place);

/// Device memory can be touched only while one of these opens it. Closing fails the device if the
/// bytes on either side of a buffer have changed.
class Opening {
public:
    /// Opens each buffer that a word points into. A word that points into the host fails the
    /// device.
    explicit Opening(std::vector<const void*> words);
    Opening(const Opening&) = delete;
    Opening& operator=(const Opening&) = delete;
    ~Opening();

private:
    std::vector<const struct Allocation*> opened_;
};

}  // namespace emulator
