// Runs a kernel's blocks one after another, with a fiber for each thread. A thread runs from one
// barrier to the next with no other in between, so a missing barrier shows in one of the two
// orders.

#include <algorithm>

#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>

#include "tests/support/emulator/emulator.hpp"

namespace {

constexpr std::size_t most_shared_bytes = std::size_t{48} << 10U;
/// Past the bytes that a launch asks for, this many are checked.
constexpr std::size_t shared_guard = 4096;

}  // namespace

float4 shared_memory[(most_shared_bytes + shared_guard) / sizeof(float4)];

namespace emulator {
namespace {

namespace context = boost::context;

struct Thread {
    context::fiber other;  ///< the thread while the scheduler runs, and the reverse
    bool waits = false;    ///< at a barrier; otherwise it has returned
};

const std::function<void()>* kernel = nullptr;
Thread* running = nullptr;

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
                               thread.waits = false;
                           }
                       });
    return thread;
}

void run_block(std::size_t shared_bytes, bool descending) {
    auto* const shared = reinterpret_cast<unsigned char*>(shared_memory);
    std::memset(shared, poison, shared_bytes + shared_guard);
    do {
        bool first = false;
        for (unsigned turn = 0; turn < blockDim.x; ++turn) {
            threadIdx.x = descending ? blockDim.x - 1 - turn : turn;
            running = &thread_number(threadIdx.x);
            switch_over(*running);
            if (turn == 0) first = running->waits;
            if (first != running->waits)
                return fail("only some threads of a block came to a barrier");
        }
    } while (running->waits);
    if (std::count(shared + shared_bytes, shared + shared_bytes + shared_guard, poison) !=
        shared_guard)
        fail("a kernel wrote past its shared memory");
}

}  // namespace

cudaError_t launch(const cudaLaunchConfig_t& config, std::vector<const void*> words,
                   std::function<void()> thread) {
    const auto within = [](dim3 size, unsigned most) {
        return size.x >= 1 && size.x <= most && size.y == 1 && size.z == 1;
    };
    if (!within(config.gridDim, (1U << 31U) - 1) || !within(config.blockDim, 1024) ||
        config.dynamicSmemBytes > most_shared_bytes || words.size() * sizeof(void*) > 4096)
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

void __syncthreads() {  // NOLINT(readability-identifier-naming)
    emulator::running->waits = true;
    emulator::switch_over(*emulator::running);
}
