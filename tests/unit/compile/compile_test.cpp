#include "compile/compile.hpp"

#include "program/builder.hpp"
#include "program/costs.hpp"
#include "tests/support/thread_ranks.hpp"

namespace ganglion::testing {
namespace {

constexpr Index depth = 12;
constexpr Index layer_floats = Index{64} * 10;

Model deep_model() {
    Model model(64);
    for (Index i = 0; i < depth; ++i) model.add(Dense{.size = 64, .activation = Activation::relu});
    return model;
}

StepGoal training_goal(Index grain, Index batch) {
    return StepGoal::training(resolve(deep_model(), 1), {.sample_grain = grain}, batch, 1, 0,
                              false);
}

/// The memory of a step's tensors on one rank, in units of one layer's output or gradient.
Index layers_of_memory(const StepGoal& goal, const RunOptions& run = {},
                       Sharing kind = Sharing::any) {
    const Graph graph = resolve(deep_model(), 1);
    const Placement placement = place(graph, 1, run);
    Index floats = 0;
    const auto program = compile_step({graph, placement, 0, BackendKind::reference, goal});
    for (const BufferPlan& buffer : program->buffers)
        floats += buffer.sharing == kind ? buffer.floats : 0;
    return floats / (kind == Sharing::gradient ? Index{64} * 65 : layer_floats);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(compiling)

BOOST_AUTO_TEST_CASE(prediction_keeps_nothing_for_a_backward_pass) {
    BOOST_TEST(layers_of_memory({.share = BatchShare::whole(10), .only_output = depth - 1}) == 2);
    BOOST_TEST(layers_of_memory({.share = BatchShare::whole(10)}) == depth);
}

BOOST_AUTO_TEST_CASE(training_keeps_the_input_each_output_and_two_gradients) {
    BOOST_TEST(layers_of_memory(training_goal(32, 10)) == 1 + depth + 2);
}

BOOST_AUTO_TEST_CASE(memory_follows_the_microbatch_and_the_logarithm_of_their_number) {
    for (const Index levels : {1, 3, 6}) {
        const StepGoal goal = training_goal(5, 10 << levels);
        BOOST_TEST(layers_of_memory(goal, {.microbatch = 10}) == depth + 2);
        // One more holds the gradient of the layer at hand.
        BOOST_TEST(layers_of_memory(goal, {.microbatch = 10}, Sharing::gradient) ==
                   levels * depth + 1);
    }
}

BOOST_AUTO_TEST_CASE(recomputing_keeps_few_outputs) {
    BOOST_TEST(layers_of_memory(training_goal(32, 10), {.recompute = true}) <= 9);
}

BOOST_AUTO_TEST_CASE(a_stage_holds_one_microbatch_for_each_stage_from_it_on) {
    const auto memory = [](Index microbatches) {
        return layers_of_memory(training_goal(5, 10 * microbatches),
                                {.microbatch = 10, .stages = 3});
    };
    BOOST_TEST(memory(2) < memory(3));
    BOOST_TEST(memory(64) == memory(4));
}

BOOST_AUTO_TEST_CASE(one_rank_exchanges_nothing_between_dense_layers) {
    const Graph graph = resolve(deep_model(), 1);
    const Placement placement = place(graph, 1);
    const auto program =
        compile_step({graph, placement, 0, BackendKind::openmp, training_goal(32, 10)});
    for (const Instruction& instruction : program->instructions)
        BOOST_TEST(!instruction.communicates());
}

BOOST_AUTO_TEST_CASE(weights_get_their_gradient_while_the_inputs_travels) {
    const Graph graph = resolve(Model(8).add(Dense{.size = 8}).add(Dense{.size = 1024}), 2);
    const Placement placement = place(graph, 2);
    const auto overlapped = [&](BackendKind backend) {
        const auto program = compile_outline({graph, placement, 0, backend, training_goal(32, 10)});
        double multiply_adds = 0;
        bool travelling = false;
        for (const Instruction& instruction : program->instructions) {
            if (instruction.communicates()) travelling = instruction.starts_messages();
            if (travelling) multiply_adds += work_of(*program, instruction).multiply_adds;
        }
        return multiply_adds;
    };
    BOOST_TEST(overlapped(BackendKind::cuda) == 512 * 8 * 10);
    BOOST_TEST(overlapped(BackendKind::openmp) == 128 * 8 * 10);
}

BOOST_AUTO_TEST_CASE(an_instruction_cannot_read_tokens_as_floats) {
    const Graph graph = resolve(deep_model(), 1);
    const Placement placement = place(graph, 1);
    Program program({graph, placement, 0, BackendKind::openmp, {}});
    ProgramBuilder builder(program);
    BOOST_TEST(fails_with<RunError>([&] { builder.clear(builder.scratch(4, ValueType::int32)); },
                                    "a view of another type"));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
