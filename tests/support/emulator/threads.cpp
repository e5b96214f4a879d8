// Runs a kernel's blocks one after another, with a fiber for each thread. A thread runs from one
// barrier to the next with no other in between, but for those of its warp where they work together.
// So a missing barrier shows in one of the two orders.

#include <algorithm>
#include <map>

#include <cuda_pipeline_primitives.h>
#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>

#include "tests/support/emulator/async_copies.hpp"

namespace {

/// A block's shared memory, unless its kernel opts in to more, and an H200's limit if it does.
constexpr std::size_t default_shared_bytes = std::size_t{48} << 10U;
constexpr std::size_t most_shared_bytes = std::size_t{227} << 10U;
/// Past the bytes that a launch asks for, this many are checked.
constexpr std::size_t shared_guard = 4096;
/// The address at which a block's shared memory starts. CUDA promises it no more alignment.
constexpr std::size_t first_shared_address = 16;

}  // namespace

float4 shared_memory[(most_shared_bytes + shared_guard) / sizeof(float4)];

namespace emulator {
namespace {

namespace context = boost::context;

struct Thread {
    context::fiber other;               ///< the thread while the scheduler runs, and the reverse
    bool waits = false;                 ///< at a barrier; otherwise it has returned
    WarpOperation operation = nullptr;  ///< for which it waits for the rest of its warp
    void* arguments = nullptr;
    AsyncCopies copies;
};

const std::function<void()>* kernel = nullptr;
Thread* running = nullptr;
std::size_t block_shared_bytes = 0;
std::map<Kernel, std::size_t> shared_opt_ins;

void switch_over(Thread& thread) {
    context::fiber target = std::move(thread.other);
    thread.other = std::move(target).resume();
}

/// Fibers are made once, run one kernel after another, and last as long as the process.
Thread& thread_number(unsigned number) {
    static auto* const threads = new Thread[1024];
    Thread& thread = threads[number];
    if (thread.other) return thread;
    thread.other =
        context::fiber(std::allocator_arg, context::protected_fixedsize_stack(1U << 17U),
                       [&thread](context::fiber&& scheduler) -> context::fiber {
                           for (thread.other = std::move(scheduler);; switch_over(thread)) {
                               (*kernel)();
                               thread.copies.end_thread();
                               thread.waits = false;
                           }
                       });
    return thread;
}

/// Runs the threads of a warp until each has returned, or has come to a barrier.
void run_warp(unsigned first, bool descending) {
    const unsigned count = std::min(warp_size, blockDim.x - first);
    while (true) {
        void* arguments[warp_size]{};
        unsigned alike = 0;
        WarpOperation operation = nullptr;
        for (unsigned turn = 0; turn < count; ++turn) {
            threadIdx.x = first + (descending ? count - 1 - turn : turn);
            running = &thread_number(threadIdx.x);
            running->operation = nullptr;
            switch_over(*running);
            if (turn == 0) operation = running->operation;
            alike += running->operation == operation ? 1 : 0;
            arguments[threadIdx.x - first] = running->arguments;
        }
        if (operation == nullptr && alike == count) return;
        if (alike < warp_size) return fail("only some threads of a warp came to its instruction");
        operation(arguments);
    }
}

void run_block(std::size_t shared_bytes, bool descending) {
    auto* const shared = reinterpret_cast<unsigned char*>(shared_memory);
    block_shared_bytes = shared_bytes;
    std::memset(shared, poison, shared_bytes + shared_guard);
    const unsigned warps = (blockDim.x + warp_size - 1) / warp_size;
    do {
        for (unsigned turn = 0; turn < warps && status() == cudaSuccess; ++turn)
            run_warp((descending ? warps - 1 - turn : turn) * warp_size, descending);
        if (status() != cudaSuccess) return;
        for (unsigned number = 0; number < blockDim.x; ++number) {
            if (thread_number(number).waits != running->waits)
                return fail("only some threads of a block came to a barrier");
        }
    } while (running->waits);
    if (std::count(shared + shared_bytes, shared + shared_bytes + shared_guard, poison) !=
        shared_guard)
        fail("a kernel wrote past its shared memory");
}

bool is_shared(const void* place) {
    const auto address = [](const void* at) { return reinterpret_cast<std::uintptr_t>(at); };
    return address(place) - address(shared_memory) < block_shared_bytes;
}

}  // namespace

void with_whole_warp(WarpOperation operation, void* arguments) {
    running->operation = operation;
    running->arguments = arguments;
    switch_over(*running);
}

const unsigned char* shared_bytes_at(std::size_t address, std::size_t count) {
    const std::size_t offset = address - first_shared_address;
    const bool is_inside = offset < block_shared_bytes && offset + count <= block_shared_bytes;
    if (!is_inside) fail("a tensor core read outside the block's shared memory");
    return reinterpret_cast<unsigned char*>(shared_memory) + (is_inside ? offset : 0);
}

cudaError_t allow_shared_bytes(Kernel function, int bytes) {
    if (bytes < 0 || bytes > int{most_shared_bytes}) return cudaErrorInvalidValue;
    shared_opt_ins[function] = bytes;
    return status();
}

cudaError_t launch(const cudaLaunchConfig_t& config, Kernel function,
                   std::vector<const void*> words, std::function<void()> thread) {
    const auto within = [](dim3 size, unsigned most) {
        return size.x >= 1 && size.x <= most && size.y == 1 && size.z == 1;
    };
    const auto opt_in = shared_opt_ins.find(function);
    const std::size_t allowed =
        opt_in != shared_opt_ins.end() ? opt_in->second : default_shared_bytes;
    if (!within(config.gridDim, (1U << 31U) - 1) || !within(config.blockDim, 1024) ||
        config.dynamicSmemBytes > allowed || words.size() * sizeof(void*) > 4096)
        return cudaErrorInvalidConfiguration;
    const bool odd = settings().launches++ % 2 == 1;
    const bool descending =
        settings().order == Settings::alternating ? odd : settings().order == Settings::descending;
    return enqueue(config.stream, [=, words = std::move(words), thread = std::move(thread)] {
        const Opening opening(words);
        kernel = &thread;
        gridDim = config.gridDim;
        blockDim = config.blockDim;
        for (unsigned turn = 0; turn < gridDim.x && status() == cudaSuccess; ++turn) {
            blockIdx.x = descending ? gridDim.x - 1 - turn : turn;
            run_block(config.dynamicSmemBytes, descending);
        }
    });
}

}  // namespace emulator

// NOLINTBEGIN(readability-identifier-naming)

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr /*attribute*/, int /*device*/) {
    *value = most_shared_bytes;
    return emulator::status();
}

void __syncthreads() {
    emulator::running->waits = true;
    emulator::switch_over(*emulator::running);
}

std::size_t __cvta_generic_to_shared(const void* place) {
    return static_cast<const char*>(place) - reinterpret_cast<char*>(shared_memory) +
           first_shared_address;
}

void* __cvta_shared_to_generic(std::size_t address) {
    return reinterpret_cast<char*>(shared_memory) + (address - first_shared_address);
}

void __pipeline_memcpy_async(void* to, const void* from, std::size_t size_and_alignment,
                             std::size_t zeros) {
    if (!emulator::is_shared(to) || emulator::is_shared(from))
        return emulator::fail("an asynchronous copy does not go from global to shared memory");
    emulator::running->copies.start(to, from, size_and_alignment, zeros);
}

void __pipeline_commit() { emulator::running->copies.end_group(); }

void __pipeline_wait_prior(std::size_t pending_groups) {
    emulator::running->copies.wait(pending_groups);
}

// NOLINTEND(readability-identifier-naming)
