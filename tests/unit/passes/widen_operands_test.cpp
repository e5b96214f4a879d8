#include "tests/support/programs.hpp"

namespace ganglion::testing {
namespace {

constexpr const char* narrow_layers = R"(
layer = [
  { name = "a", type = "dense", size = 8, activation = "tanh" },
  { name = "b", type = "add", inputs = ["a", "a"] },
  { name = "c", type = "dense", size = 8, activation = "relu", frozen = true },
]
model = { input = 4, precision = "bfloat16" }
train = { loss = "mse", batch = 2 }
)";

}  // namespace

BOOST_AUTO_TEST_SUITE(widen_operands_pass)

BOOST_AUTO_TEST_CASE(a_cpu_gets_one_copy_for_a_kernel_that_works_in_place) {
    PlainStep step({}, 1, narrow_layers);
    BOOST_TEST(step.after({fuse, widen_operands}, {"forward"}) == R"(
forward of a:
  a.output: bfloat16[8x2] = product(a.weight, a.input, a.bias) 8x2 of 4 terms in 1 leaf
  t2: float32[16] = copy(a.output)
  t2 = activate(t2) tanh
  a.output = copy(t2)
forward of b:
  b.output: float32[8x2] = add(a.output, a.output)
forward of c:
  b.gathered: bfloat16[8x2] = copy(b.output)
  c.output: bfloat16[8x2] = product(c.weight, b.gathered, c.bias) 8x2 of 8 terms in 1 leaf then relu
)");
}

BOOST_AUTO_TEST_CASE(a_gpu_reads_and_writes_bfloat16_itself) {
    PlainStep step({"run.backend=cuda"}, 1, narrow_layers);
    BOOST_TEST(step.after({fuse, widen_operands}, {"forward"}) == R"(
forward of a:
  a.output: bfloat16[8x2] = product(a.weight, a.input, a.bias) 8x2 of 4 terms in 1 leaf
  a.output = activate(a.output) tanh
forward of b:
  b.output: float32[8x2] = add(a.output, a.output)
forward of c:
  b.gathered: bfloat16[8x2] = copy(b.output)
  c.output: bfloat16[8x2] = product(c.weight, b.gathered, c.bias) 8x2 of 8 terms in 1 leaf then relu
)");
}

BOOST_AUTO_TEST_CASE(values_travel_in_bfloat16_and_partial_sums_in_float32) {
    const auto bytes_sent = [](const char* precision) {
        return plan_launch(parse_job(two_layers, "job.toml",
                                     {precision, "layer.a.grain=4", "train.batch=1000"}),
                           2)
            .bytes_sent_per_step;
    };
    // Each rank sends the 4 outputs of `a` that it has, and its sums for the 4 that it lacks.
    BOOST_TEST(bytes_sent("model.precision=float32") - bytes_sent("model.precision=bfloat16") ==
               2 * 4 * 1000 * 2);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
