#include "tests/support/programs.hpp"

namespace ganglion::testing {

BOOST_AUTO_TEST_SUITE(chain_tasks_pass)

BOOST_AUTO_TEST_CASE(functions_sums_and_statistics_follow_the_product_that_makes_their_values) {
    PlainStep step({}, 1, two_convolutions);
    BOOST_TEST(step.after({drop_padding, fuse, drop_copies, chain_tasks},
                          {"forward of a", "forward of b", "backward of b"}) == R"(
forward of a:
  a.output: float32[2x4x4x2] = conv_forward(a.weight, zeros, a.input)
    and a.output = activate(a.output) relu6
forward of b:
  b.output: float32[2x4x4x2] = conv_forward(b.weight, zeros, a.output)
    and t2: float32[4] = channel_sums(b.output, zeros)
backward of b:
  a.output_grad: float32[2x4x4x2] = conv_input_gradient(b.weight, b.output_grad)
    and a.output_grad = add(a.output_grad, sum.output_grad)
    and a.output_grad = activation_gradient(a.output, a.output_grad) relu6
)");
}

BOOST_AUTO_TEST_CASE(a_sum_does_not_overwrite_what_the_product_still_reads) {
    // Nothing reads the input of `b` later, so the sum takes its place.
    constexpr const char* job = R"(
layer = [
  { name = "a", type = "dense", size = 4, bias = false },
  { name = "b", type = "dense", size = 4, bias = false },
  { name = "sum", type = "add", inputs = ["a", "b"] },
  { name = "c", type = "dense", size = 4, bias = false },
]
model.input = 4
train = { loss = "mse", batch = 2, freeze = ["a", "b"] }
run.recompute = true
)";
    PlainStep step({}, 1, job);
    BOOST_TEST(step.after({fuse, drop_copies, chain_tasks}, {"forward of b", "forward of sum"}) ==
               R"(
forward of b:
  b.output: float32[4x2] = dense_forward(b.weight, zeros, a.output)
forward of sum:
  a.output = add(a.output, b.output)
)");
}

BOOST_AUTO_TEST_CASE(a_gate_follows_the_second_of_its_products) {
    constexpr const char* job = R"(
layer = [
  { name = "a", type = "dense", size = 4, bias = false },
  { name = "gate", type = "dense", size = 4, bias = false },
  { name = "up", type = "dense", size = 4, bias = false, inputs = ["a"] },
  { name = "both", type = "multiply", inputs = ["gate", "up"] },
]
model.input = 4
train = { loss = "mse", batch = 2 }
)";
    BOOST_TEST(PlainStep({}, 1, job).after({fuse, drop_copies, chain_tasks}, {"forward of up"}) ==
               R"(
forward of up:
  up.output: float32[4x2] = dense_forward(up.weight, zeros, a.output)
    and both.output: float32[4x2] = multiply(gate.output, up.output)
)");
}

BOOST_AUTO_TEST_CASE(a_norm_with_stored_statistics_and_dropout_follow_a_convolution) {
    constexpr const char* job = R"(
layer = [
  { name = "a", type = "conv", filters = 2, kernel = 1, bias = false },
  { name = "norm", type = "batch_norm", frozen = true, activation = "relu" },
  { name = "drop", type = "dropout", rate = 0.5 },
]
model.input = [1, 4, 4]
train = { loss = "mse", batch = 2 }
)";
    BOOST_TEST(PlainStep({}, 1, job).after({fuse, drop_copies, chain_tasks}, {"forward"}) == R"(
forward of norm:
  t2: float32[2], t3: float32[2] = batch_gains(norm.running_var, norm.weight)
forward of a:
  a.output: float32[2x4x4x2] = conv_forward(a.weight, zeros, a.input)
    and norm.output: float32[2x4x4x2] = channel_map(a.output, norm.running_mean, t3, norm.bias) then relu
    and drop.output: float32[2x4x4x2] = dropout(norm.output, numbers[0:1])
)");
}

BOOST_AUTO_TEST_CASE(no_task_moves_past_a_message) {
    PlainStep step({"layer.a.activation=silu"}, 2);
    const std::string text = step.after({fuse, chain_tasks}, {"forward of a", "backward"});
    BOOST_TEST(text.find("and a.output: float32[4x2] = activate(") != std::string::npos);
    BOOST_TEST(text.find("\n  a.output_grad = activation_gradient(") != std::string::npos);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
