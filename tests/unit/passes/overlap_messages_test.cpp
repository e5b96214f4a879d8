#include "tests/support/programs.hpp"

namespace ganglion::testing {

BOOST_AUTO_TEST_SUITE(overlap_messages_pass)

BOOST_AUTO_TEST_CASE(weights_get_their_gradient_while_that_of_the_input_travels) {
    BOOST_TEST(PlainStep({}, 2).after({}, {"backward of b", "parameter gradients of b"}) == R"(
backward of b:
  t5: float32[8x2] = dense_backward(a.gathered, b.output_grad, b.weight)
parameter gradients of b:
  b.weight_grad: float32[320] = dense_backward(a.gathered, b.output_grad, b.weight)
backward of b:
  t5, a.output_grad: float32[4x2] = start_sum(t5)
  finish a.output_grad
)");
    BOOST_TEST(PlainStep({}, 2).after({overlap_messages},
                                      {"backward of b", "parameter gradients of b"}) == R"(
backward of b:
  t5: float32[8x2] = dense_backward(a.gathered, b.output_grad, b.weight)
  t5, a.output_grad: float32[4x2] = start_sum(t5)
parameter gradients of b:
  b.weight_grad: float32[320] = dense_backward(a.gathered, b.output_grad, b.weight)
backward of b:
  finish a.output_grad
)");
}

BOOST_AUTO_TEST_CASE(a_cpu_moves_only_the_last_rows) {
    BOOST_TEST(
        PlainStep({"layer.b.size=512", "layer.b.grain=256"}, 2)
            .after({overlap_messages, fuse}, {"backward of b", "parameter gradients of b"}) == R"(
backward of b:
  t5: float32[8x2], b.weight = dense_backward(a.gathered, b.output_grad, numbers[28:40], b.weight) without the weights of the last 128
  t5, a.output_grad: float32[4x2] = start_sum(t5)
parameter gradients of b:
  b.weight = dense_backward(a.gathered, b.output_grad, numbers[28:40], b.weight) rows 128:256
backward of b:
  finish a.output_grad
)");
}

BOOST_AUTO_TEST_CASE(the_replicas_sum_a_layer_while_the_layer_below_computes) {
    BOOST_TEST(PlainStep({"run.replicas=2", "layer.a.bias=false"}, 2)
                   .after({drop_unread, overlap_messages}, {"parameter", "totals", "update"}) == R"(
parameter gradients of b:
  b.weight_grad: float32[384] = dense_backward(a.output, b.output_grad, b.weight)
totals of b:
  send b.weight_grad[64:128] to replica 1
  t5: float32[64] = receive from replica 1
parameter gradients of a:
  a.weight_grad: float32[384] = dense_backward(a.input, a.output_grad, a.weight)
totals of b:
  wait for b.weight_grad, t5
  b.weight_grad_shard: float32[64] = add(b.weight_grad[0:64], t5)
update of b:
  b.weight[0:64] = update(b.weight_grad_shard, numbers[16:28], b.weight[0:64])
  send b.weight[0:64] to replica 1
  b.weight[64:128] = receive from replica 1
totals of a:
  send a.weight_grad[64:128] to replica 1
  t6: float32[64] = receive from replica 1
update of b:
  wait for b.weight
totals of a:
  wait for a.weight_grad, t6
  a.weight_grad_shard: float32[64] = add(a.weight_grad[0:64], t6)
update of a:
  a.weight[0:64] = update(a.weight_grad_shard, numbers[4:16], a.weight[0:64])
  send a.weight[0:64] to replica 1
  a.weight[64:128] = receive from replica 1
  wait for a.weight
)");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
