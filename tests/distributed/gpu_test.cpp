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

/// Calls `check` with a run in each layout, and compares that run with a serial one afterwards.
void for_each_layout(const std::string& messages, const std::function<void(QueuedRun&)>& check) {
    const std::string ranks = std::to_string(world().communicator().size());
    const std::vector<std::pair<const char*, std::string>> layouts{
        {small_dense, "run.stages=1"},
        {small_resnet, "run.stages=1"},
        {small_gpt, "run.stages=1"},
        {small_gpt, "run.replicas=" + ranks},
        {small_gpt, "run.stages=" + ranks}};
    for (const auto& [text, layout] : layouts) {
        QueuedRun gpu(world(), job_on("cuda", text, {layout, "run.gpu_messages=" + messages}));
        check(gpu);
        const auto found = gpu.result();
        QueuedRun serial(alone(), job_on("reference", text));
        serial.start_steps(static_cast<int>(found.second.size()));
        BOOST_CHECK(found == serial.result());
    }
}

}  // namespace

BOOST_AUTO_TEST_CASE(with_mpi_the_host_waits_only_for_messages) {
    for_each_layout("mpi", [](QueuedRun& gpu) {
        gpu.start_steps(1);
        const emulator::Counts counts = gpu.start_steps(1);
        BOOST_TEST(counts.waits <= handovers(gpu.engine) + 1);  // and one for the step before
    });
}

BOOST_AUTO_TEST_CASE(with_nccl_a_steady_step_is_one_upload_one_graph_and_one_loss) {
    for_each_layout("nccl", [](QueuedRun& gpu) {
        gpu.start_steps(3);
        const emulator::Counts counts = gpu.start_steps(1);
        BOOST_TEST(counts.replays == 1);
        BOOST_TEST(counts.launches + counts.groups + counts.allocations == 0);
        BOOST_TEST(counts.uploads == 1);
        BOOST_TEST(counts.downloads == 1);
        BOOST_TEST(counts.waits == 1);  // for the loss of the step before
    });
}

}  // namespace ganglion::testing
