#include "program/builder.hpp"
#include "tests/support/programs.hpp"

namespace ganglion::testing {

BOOST_AUTO_TEST_SUITE(drop_unread_pass)

BOOST_AUTO_TEST_CASE(it_keeps_what_leads_to_a_result_a_parameter_or_a_message) {
    PlainStep step({}, 2);
    step.program().instructions.clear();
    ProgramBuilder program(step.program());
    const auto cleared = [&](const char* name, Index floats = 4) {
        const View view = program.scratch(floats).named(nullptr, name);
        program.clear(view);
        return view;
    };
    program.copy(cleared("read_by_the_unread"), program.scratch(4));
    ProgramBuilder::keep(cleared("empty", 0));
    ProgramBuilder::keep(cleared("result"));
    program.copy(cleared("new_bias"), program.values(program.step.parameters[1]));
    program.add(program.start(Peers::stage, {{1, cleared("sent")}}, {{1, program.scratch(4)}}));
    BOOST_TEST(step.after({drop_unread}, {""}) == R"(
forward:
  result: float32[4] = clear()
  new_bias: float32[4] = clear()
  a.bias = copy(new_bias)
  sent: float32[4] = clear()
  send sent to rank 1
  t1: float32[4] = receive from rank 1
  wait for sent, t1
)");
}

BOOST_AUTO_TEST_CASE(a_repeated_layer_whose_output_is_not_needed_again_goes) {
    const std::vector<std::string> settings{"run.recompute=true", "run.stages=2",
                                            "run.microbatch=1", "layer.a.activation=identity"};
    BOOST_TEST(PlainStep(settings, 2).after({recompute}, {"recompute of a, microbatch 1"}) == R"(
recompute of a, microbatch 1:
  a.output#3: float32[8] = dense_forward(a.weight, a.bias, a.input#3)
)");
    BOOST_TEST(PlainStep(settings, 2).after({recompute, drop_unread}, {"recompute"}) == "\n");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
