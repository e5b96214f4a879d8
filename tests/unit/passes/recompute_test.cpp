#include "tests/support/programs.hpp"

namespace ganglion::testing {
namespace {

constexpr const char* with_statistics = R"(
layer = [
  { name = "norm", type = "batch_norm" },
  { name = "a", type = "dense", size = 4 },
  { name = "b", type = "dense", size = 4 },
  { name = "c", type = "dense", size = 4 },
]
model.input = 4
train.batch = 2
)";

}  // namespace

BOOST_AUTO_TEST_SUITE(recompute_pass)

BOOST_AUTO_TEST_CASE(the_backward_pass_reads_a_second_copy) {
    BOOST_TEST(PlainStep({"run.recompute=true"}, 1, with_statistics)
                   .after({recompute}, {"recompute of", "parameter gradients of norm"}) == R"(
recompute of norm:
  t10: float32[8] = channel_sums(norm.input#2, zeros)
  t10 = add_rows(t10)
  t11: float32[4] = batch_means(t10)
  t12: float32[8] = channel_sums(norm.input#2, t11)
  t12 = add_rows(t12)
  t13: float32[4], t14: float32[4] = batch_gains(t12[4:8], norm.weight, t11, halted)
  norm.output#2: float32[4x2] = channel_map(norm.input#2, t11, t14, norm.bias)
recompute of a:
  norm.gathered#2: float32[4x2] = start_gather(norm.output#2)
  finish norm.gathered#2
  a.output#2: float32[4x2] = dense_forward(a.weight, a.bias, norm.gathered#2)
parameter gradients of norm:
  t16: float32[8] = channel_sums(norm.input#2, t11, norm.output_grad)
  t16 = add_rows(t16)
  norm.weight_grad: float32[4], norm.bias_grad: float32[4], t17: float32[4], t18: float32[4] = batch_gradients(t16, t13, t14)
)");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
