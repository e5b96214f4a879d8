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
    bool has_graphs;    ///< EMULATED_GRAPHS; without them, none can be instantiated
    /// EMULATED_GENERATION. With 8, the tensor cores sum as an A100's do. With 9 there is `wgmma`.
    int generation;
    int first_device;  ///< EMULATED_FIRST_GPU; it hides those before, as CUDA_VISIBLE_DEVICES can
    std::size_t launches = 0;
};

Settings& settings();

/// Every byte of fresh memory. Four of them are a NaN.
constexpr int poison = 0xFF;

/// As on a GPU, all later work is dropped, and each later call returns the error.
void fail(const std::string& cause);
cudaError_t status();
/// Lets the next test go on. The work that was dropped stays so.
void forget_failure();

/// What the host has asked of the GPU. Work that is captured counts only as part of each replay.
struct Counts {
    int launches = 0;  ///< of a kernel or a memset, outside any graph
    int replays = 0;
    int replayed_launches = 0;
    int uploads = 0;
    int downloads = 0;
    int waits = 0;  ///< calls that block the host until the GPU has done something
    int allocations = 0;
    int groups = 0;             ///< of NCCL, outside any graph
    int finished_launches = 0;  ///< of both kinds, that the GPU has run
};

/// A test may reset them.
Counts& counts();

/// The work is put off until something waits for it, which is the latest that CUDA allows. In a
/// capture, it goes into the graph.
cudaError_t enqueue(cudaStream_t stream, std::function<void()> work,
                    int Counts::*kind = &Counts::launches);

/// Does what it can of some work that needs other processes, and returns whether that is done.
using Attempt = std::function<bool()>;

/// For a group of NCCL. `begin` is called as early as the stream allows. The attempts are put off
/// until something waits for this GPU, or until the host waits in MPI.
cudaError_t enqueue_group(cudaStream_t stream, std::function<Attempt()> begin);

/// A real GPU does not stop while its host waits, and other ranks may depend on that. This takes
/// each stream as far towards its last group as it can go. It returns false if there is no group.
bool move_groups_on();

bool is_capturing(cudaStream_t stream);

/// For a call that CUDA forbids while this thread captures. If it does, the capture is spoilt.
cudaError_t forbid_in_capture();

bool is_device_memory(const void* place, std::size_t bytes = 0);

constexpr unsigned warp_size = 32;

/// Suspends the running thread until all of its warp have made this call. `operation` is then given
/// each lane's `arguments`, once.
using WarpOperation = void (*)(void* const (&arguments)[warp_size]);
void with_whole_warp(WarpOperation operation, void* arguments);

/// The bytes at an address of shared memory. If they lie past the block's, the device fails.
const unsigned char* shared_bytes_at(std::size_t address, std::size_t count);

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
