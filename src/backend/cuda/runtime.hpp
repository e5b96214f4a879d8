#pragma once

// Checked CUDA runtime calls, and RAII wrappers for its handles.

#include <memory>
#include <type_traits>

#include <cuda_runtime.h>

#include "backend/backend.hpp"
#include "backend/carrier.hpp"

namespace ganglion::gpu {

/// Throws a RunError that names the call. A kernel's fault shows in a later call.
void check(cudaError_t status, const char* call);

/// CUDA calls go to the calling thread's current GPU. That is GPU 0 in a new thread, and another
/// library may change it in any thread. This makes it the rank's own.
void use_own_gpu();

/// Allocates uninitialised device memory.
Buffer device_floats(Index count);
/// Allocates pinned host memory, which asynchronous copies can use.
Buffer pinned_floats(Index count);

/// A buffer that grows on demand. Growing discards its contents.
template <Buffer (*Allocate)(Index)>
class Growing {
public:
    float* floats(Index count) {
        if (count > capacity_) {
            buffer_.reset();
            capacity_ = 0;
            buffer_ = Allocate(count);
            capacity_ = count;
        }
        return buffer_.get();
    }

private:
    Buffer buffer_ = no_buffer();
    Index capacity_ = 0;
};

/// Work that the GPU does in order.
class Stream {
public:
    /// An urgent stream's thread blocks start before those of other streams that are waiting.
    enum Priority { normal, urgent };

    Stream() : Stream(normal) {}
    explicit Stream(Priority priority);
    Stream(const Stream&) = delete;
    Stream& operator=(const Stream&) = delete;
    ~Stream();

    /// Also makes the stream's GPU the current one of the calling thread.
    cudaStream_t get() const;
    void wait() const;
    bool is_done() const;
    /// Queues a copy between the device and pinned host memory.
    template <class Value>
    void copy(const Value* from, Value* to, Index count, cudaMemcpyKind way) const {
        check(cudaMemcpyAsync(to, from, count * sizeof(Value), way, get()), "cudaMemcpyAsync");
    }

private:
    cudaStream_t stream_ = nullptr;
};

/// A point in a stream's work. An event that was never recorded counts as reached.
class Event {
public:
    Event();
    Event(const Event&) = delete;
    Event& operator=(const Event&) = delete;
    ~Event();

    void record(const Stream& stream) const;
    void wait() const;
    bool is_done() const;
    /// Makes the stream's later work wait for this event.
    void precede(const Stream& stream) const;

private:
    cudaEvent_t event_ = nullptr;
};

/// The most shared memory that a block can have on the current GPU.
std::size_t most_shared_bytes();

/// What a kernel launch needs.
struct Device {
    Stream stream;
    Index processors = 0;                    ///< streaming multiprocessors
    int generation = 0;                      ///< the first number of its compute capability
    bool has_warp_groups = generation == 9;  ///< whether products may use Hopper's `wgmma`
    /// Scratch memory, valid only within one call of the back end.
    Growing<device_floats> scratch{};
    /// The same, for a product's operand, since the product itself takes `scratch`.
    Growing<device_floats> operand_scratch{};
    std::size_t shared_bytes = most_shared_bytes();
    /// If not 0, products use the one of `tile_shapes` that has this many columns, or the widest
    /// that they have. It is for tests and timing, and changes no result.
    int tile_columns = 0;
    /// A factor in bfloat16 that cannot be read in chunks is first copied, up to this size.
    Index most_packed_values = Index{1} << 24;
    /// From this many multiply-adds on, a product in bfloat16 times the kernels that it could use.
    Index least_timed_work = Index{1} << 29;

    /// It is set while the GPU's work may depend on other ranks, so that a wait cannot hang.
    Await await{};

    /// Blocks the host until a stream or an event is done.
    template <class Work>
    void wait_for(const Work& work) const {
        if (!await) return work.wait();
        await([&work] { return work.is_done(); });
    }

    std::array<const float*, 2> scratch_addresses() {
        return {scratch.floats(0), operand_scratch.floats(0)};
    }
};

}  // namespace ganglion::gpu
