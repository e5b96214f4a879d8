#include "program/builder.hpp"
#include "tests/support/programs.hpp"

namespace ganglion::testing {

BOOST_AUTO_TEST_SUITE(assign_buffers_pass)

BOOST_AUTO_TEST_CASE(tensors_share_a_buffer_only_where_they_may) {
    Draws draws(1);
    PlainStep step;
    Program& program = step.program();
    program.instructions.clear();
    ProgramBuilder builder(program);
    Views views;
    for (Index i = 0; i < 300; ++i) {
        TensorPlan plan{.boxes = {Box{{0, draws.between(0, 5)}}},
                        .sharing = static_cast<Sharing>(draws.between(0, 3))};
        if (plan.sharing == Sharing::gradient) plan.shapes = {draws.between(1, 2)};
        views.push_back(program.add_tensor(plan));
        builder.copy(views[std::max<Index>(i - draws.between(0, 9), 0)], views[i]);
    }
    assign_buffers(program);
    for (const Instruction& instruction : program.instructions) {
        for (const Use& use : instruction.uses())
            BOOST_REQUIRE(program[program.tensor_of(use)].lifetime.contains(
                &instruction - program.instructions.data()));
    }
    const std::vector<BufferPlan>& buffers = program.buffers;
    std::deque<TensorPlan>& tensors = program.tensors;
    std::erase_if(tensors, [](const TensorPlan& tensor) { return !tensor.needs_buffer(); });
    BOOST_TEST(2 * buffers.size() < tensors.size());
    for (const TensorPlan& a : tensors) {
        BOOST_REQUIRE(buffers.at(a.buffer).floats >= a.floats());
        BOOST_REQUIRE(buffers[a.buffer].sharing == a.sharing);
        for (const TensorPlan& b : tensors) {
            if (&a == &b || a.buffer != b.buffer) continue;
            BOOST_REQUIRE(intersect(a.lifetime, b.lifetime).empty());
            BOOST_REQUIRE(a.sharing == Sharing::any ||
                          (a.sharing == Sharing::same_boxes && a.boxes == b.boxes) ||
                          (a.sharing == Sharing::gradient && a.shapes == b.shapes));
        }
    }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
