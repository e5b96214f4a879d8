#include "tests/support/programs.hpp"

namespace ganglion::testing {

BOOST_AUTO_TEST_SUITE(drop_padding_pass)

BOOST_AUTO_TEST_CASE(on_one_rank_all_three_products_read_the_images_themselves) {
    PlainStep step({}, 1, two_convolutions);
    BOOST_TEST(step.after({drop_padding}, {"forward of b", "backward of b", "gradients of b"}) ==
               R"(
forward of b:
  b.output: float32[2x4x4x2] = conv_forward(b.weight, zeros, a.output)
backward of b:
  a.output_grad#2: float32[2x4x4x2] = conv_input_gradient(b.weight, b.output_grad)
parameter gradients of b:
  t14: float32[38] = conv_weight_gradient(a.output, b.output_grad)
  t14 = add_rows(t14)
  b.weight_grad: float32[36] = copy_conv_gradient(t14)
)");
}

BOOST_AUTO_TEST_CASE(a_copy_with_ghost_rows_stays_and_loses_its_padding) {
    PlainStep step({"run.conv_split=rows"}, 2, two_convolutions);
    BOOST_TEST(step.after({drop_padding}, {"forward of b"}) == R"(
forward of b:
  a.gathered: float32[2x3x4x2] = start_gather(a.output)
  finish a.gathered
  b.output: float32[2x2x4x2] = conv_forward(b.weight, zeros, a.gathered)
)");
}

BOOST_AUTO_TEST_CASE(padding_that_wraps_round_stays) {
    PlainStep step({"layer.b.padding_mode=circular"}, 1, two_convolutions);
    const std::string before = to_text(step.program());
    drop_padding(step.program());
    BOOST_TEST(to_text(step.program()) == before);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
