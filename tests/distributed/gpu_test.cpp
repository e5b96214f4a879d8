// What a rank asks of its emulated GPU when it has messages to send.

#include "tests/support/queued_run.hpp"
#include "tests/support/ranks.hpp"

namespace ganglion::testing {
namespace {

/// How many times a step passes values between the GPU and MPI.
Index handovers(const Engine& engine) {
    const std::vector<Instruction>& all = engine.program()->instructions;
    return std::count_if(all.begin(), all.end(), std::mem_fn(&Instruction::starts_messages));
}

void check_waits(const char* text, const std::vector<std::string>& settings) {
    QueuedRun gpu(world(), job_on("cuda", text, settings));
    gpu.start_steps(2);
    const emulator::Counts counts = gpu.start_steps(1);
    BOOST_TEST(counts.waits <= handovers(gpu.engine) + 1);  // and one for the step before
    QueuedRun serial(alone(), job_on("reference", text));
    serial.start_steps(3);
    BOOST_CHECK(gpu.result() == serial.result());
}

}  // namespace

BOOST_AUTO_TEST_CASE(between_ranks_the_host_waits_only_for_messages) {
    for (const char* text : {small_dense, small_resnet, small_gpt}) check_waits(text, {});
    check_waits(small_gpt, {"run.replicas=" + std::to_string(world().communicator().size())});
    check_waits(small_gpt, {"run.stages=" + std::to_string(world().communicator().size())});
}

}  // namespace ganglion::testing
