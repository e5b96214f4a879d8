// The emulator holds a capture to CUDA's rules, and a StepSlot survives one that fails.

#include <thread>

#include "backend/cuda/runtime.hpp"
#include "tests/support/backends.hpp"
#include "tests/support/emulator/emulator.hpp"

namespace ganglion::testing {
namespace {

/// A GPU with one value on it.
struct Doubler {
    std::unique_ptr<Backend> backend = make_backend({.backend = BackendKind::cuda});
    std::unique_ptr<StepSlot> slot = backend->make_step_slot();
    Buffer held = uploaded(*backend, {1});

    void double_it() const {
        const Strided view{held.get(), {1, 1, 1, 1}, {}};
        backend->run(AddValues{view, view, view});
    }
    float value() const {
        float found = 0;
        backend->download(held.get(), {&found, 1});
        return found;
    }
};

/// Returns what `call` gives inside a capture, and then what ending the capture gives.
std::pair<cudaError_t, cudaError_t> in_capture(const gpu::Stream& stream,
                                               const std::function<cudaError_t()>& call) {
    gpu::check(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeThreadLocal), "begin");
    const cudaError_t inside = call();
    cudaGraph_t graph = nullptr;
    const cudaError_t ended = cudaStreamEndCapture(stream.get(), &graph);
    BOOST_CHECK((graph != nullptr) == (ended == cudaSuccess));
    cudaGraphDestroy(graph);
    return {inside, ended};
}

}  // namespace

BOOST_AUTO_TEST_SUITE(capture)

BOOST_FIXTURE_TEST_CASE(captured_work_runs_only_when_it_is_replayed, Doubler) {
    BOOST_TEST(!slot->can_replay());
    slot->capture([&] { double_it(); });
    BOOST_TEST(value() == 1);
    BOOST_REQUIRE(slot->can_replay());
    slot->replay();
    slot->replay();
    slot->forget_capture();  // while both replays are under way
    BOOST_TEST(value() == 4);
    BOOST_TEST(!slot->can_replay());
}

BOOST_FIXTURE_TEST_CASE(a_failed_capture_runs_nothing_and_leaves_the_gpu_usable, Doubler) {
    const std::vector<std::function<void()>> forbidden{
        [&] { backend->wait(); }, [&] { backend->allocate(1); }, [&] { value(); }};
    for (const auto& call : forbidden) {
        const auto work = [&] {
            double_it();
            call();
        };
        BOOST_TEST(fails_with<RunError>([&] { slot->capture(work); }, "a capture forbids"));
        BOOST_TEST(!slot->can_replay());
    }
    double_it();
    BOOST_TEST(value() == 2);
}

BOOST_FIXTURE_TEST_CASE(a_graph_is_not_replayed_once_its_scratch_memory_has_moved, Doubler) {
    slot->capture([&] { double_it(); });
    // The parts of a long sum wait in scratch memory.
    const MatrixShape shape{1, 1 << 14};
    const Buffer wide = backend->allocate(shape.columns);
    backend->run(DenseForward{shape, 1, wide.get(), wide.get(), wide.get(), held.get()});
    BOOST_TEST(!slot->can_replay());
}

BOOST_AUTO_TEST_CASE(events_cannot_lead_into_or_out_of_a_capture) {
    const gpu::Stream stream;
    const gpu::Stream other;
    cudaEvent_t event = nullptr;
    gpu::check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "create");
    const auto after_recording = [&](const std::function<cudaError_t()>& call) {
        return in_capture(stream, [&] {
            cudaEventRecord(event, stream.get());
            return call();
        });
    };
    cudaEventRecord(event, other.get());
    BOOST_CHECK(in_capture(stream, [&] { return cudaStreamWaitEvent(stream.get(), event, 0); }) ==
                std::pair(cudaErrorStreamCaptureIsolation, cudaErrorStreamCaptureInvalidated));
    BOOST_CHECK(after_recording([&] { return cudaEventSynchronize(event); }) ==
                std::pair(cudaErrorCapturedEvent, cudaErrorStreamCaptureInvalidated));
    BOOST_CHECK(after_recording([&] { return cudaStreamWaitEvent(other.get(), event, 0); }) ==
                std::pair(cudaSuccess, cudaErrorStreamCaptureUnjoined));
    BOOST_CHECK(after_recording([&] { return cudaStreamWaitEvent(stream.get(), event, 0); }) ==
                std::pair(cudaSuccess, cudaSuccess));
    cudaEventDestroy(event);
}

BOOST_AUTO_TEST_CASE(work_goes_to_the_ranks_own_gpu_whichever_one_the_thread_has_chosen) {
    const Doubler gpu;
    std::jthread([&] {
        cudaSetDevice(3);
        gpu.double_it();
    }).join();
    BOOST_CHECK_EQUAL(gpu.value(), 2);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
