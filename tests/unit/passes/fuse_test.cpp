#include "tests/support/programs.hpp"

namespace ganglion::testing {

BOOST_AUTO_TEST_SUITE(fuse_pass)

BOOST_AUTO_TEST_CASE(without_it_each_instruction_does_one_thing) {
    BOOST_TEST(PlainStep().after({}, {"forward of a", "backward", "parameter", "update"}) == R"(
forward of a:
  a.output: float32[8x2] = dense_forward(a.weight, a.bias, a.input)
  a.output = activate(a.output) relu
backward of b:
  a.output_grad: float32[8x2] = dense_backward(a.output, b.output_grad, b.weight)
parameter gradients of b:
  b.weight_grad: float32[384] = dense_backward(a.output, b.output_grad, b.weight)
update of b:
  b.weight = update(b.weight_grad, numbers[28:40], b.weight)
backward of a:
  a.output_grad = activation_gradient(a.output, a.output_grad) relu
parameter gradients of a:
  a.weight_grad: float32[384] = dense_backward(a.input, a.output_grad, a.weight)
  a.bias_grad: float32[8] = sum_rows(a.output_grad)
update of a:
  a.weight = update(a.weight_grad, numbers[4:16], a.weight)
  a.bias = update(a.bias_grad, numbers[16:28], a.bias)
)");
}

BOOST_AUTO_TEST_CASE(products_take_over_activations_derivatives_and_updates) {
    BOOST_TEST(PlainStep().after({fuse}, {"forward of a", "backward", "parameter", "update"}) == R"(
forward of a:
  a.output: float32[8x2] = dense_forward(a.weight, a.bias, a.input) then relu
backward of b:
  a.output_grad: float32[8x2], b.weight = dense_backward(a.output, b.output_grad, a.output, numbers[28:40], b.weight) then the derivative of relu
parameter gradients of a:
  a.weight = dense_backward(a.input, a.output_grad, numbers[4:16], a.weight)
  a.bias_grad: float32[8], a.bias = sum_rows(a.output_grad, numbers[16:28], a.bias)
)");
}

BOOST_AUTO_TEST_CASE(a_derivative_that_needs_the_input_stays_apart) {
    BOOST_TEST(PlainStep({"layer.a.activation=silu"}).after({fuse}, {"forward of a", "backward"}) ==
               R"(
forward of a:
  a.preactivation: float32[8x2] = dense_forward(a.weight, a.bias, a.input)
  a.output: float32[8x2] = activate(a.preactivation) silu
backward of b:
  a.output_grad: float32[8x2], b.weight = dense_backward(a.output, b.output_grad, numbers[28:40], b.weight)
backward of a:
  a.output_grad = activation_gradient(a.preactivation, a.output_grad) silu
)");
}

BOOST_AUTO_TEST_CASE(an_update_that_waits_for_the_norm_stays_apart) {
    BOOST_TEST(PlainStep({"train.clip_norm=1"}).after({fuse}, {"backward of b", "update of b"}) ==
               R"(
backward of b:
  a.output_grad: float32[8x2], b.weight_grad: float32[384] = dense_backward(a.output, b.output_grad, a.output, b.weight) then the derivative of relu
update of b:
  b.weight = update(b.weight_grad, numbers[28:40], b.weight)
)");
}

BOOST_AUTO_TEST_CASE(a_gpu_updates_small_parameters_in_one_launch) {
    BOOST_TEST(PlainStep({"run.microbatch=1", "run.backend=cuda"}).after({fuse}, {"update"}) == R"(
update, microbatch 2:
  b.weight, a.weight, a.bias = update(b.weight_grad, numbers[28:40], b.weight, a.weight_grad, numbers[4:16], a.weight, a.bias_grad, numbers[16:28], a.bias)
)");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
