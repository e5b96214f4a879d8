#include "tests/support/programs.hpp"

namespace ganglion::testing {
namespace {

constexpr const char* residual_layers = R"(
layer = [
  { name = "a", type = "dense", size = 4, bias = false },
  { name = "b", type = "dense", size = 4, bias = false },
  { name = "c", type = "add", inputs = ["a", "b"], activation = "relu" },
]
model.input = 4
train = { loss = "mse", batch = 2 }
)";

}  // namespace

BOOST_AUTO_TEST_SUITE(drop_copies_pass)

BOOST_AUTO_TEST_CASE(the_inputs_of_a_sum_take_its_gradient_as_it_is) {
    PlainStep step({}, 1, residual_layers);
    BOOST_TEST(step.after({fuse, drop_copies}, {"forward of c", "backward"}) == R"(
forward of c:
  c.output: float32[4x2] = add(a.output, b.output) then relu
backward of c:
  c.output_grad = activation_gradient(c.output, c.output_grad) relu
backward of b:
  a.output_grad: float32[4x2], b.weight = dense_backward(a.output, c.output_grad, numbers[16:28], b.weight)
backward of a:
  a.output_grad = add(a.output_grad, c.output_grad)
)");
}

BOOST_AUTO_TEST_CASE(a_sum_overwrites_an_input_that_nothing_reads_later) {
    PlainStep step({"train.freeze='a'"}, 1, residual_layers);
    BOOST_TEST(step.after({fuse, drop_copies}, {"forward of c"}) == R"(
forward of c:
  b.output = add(a.output, b.output) then relu
)");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
