#include "tests/support/programs.hpp"

namespace ganglion::testing {
namespace {

void in_one_wave(Program& program) { route_exchanges(program, 1000); }
void in_small_waves(Program& program) { route_exchanges(program, 4); }

}  // namespace

BOOST_AUTO_TEST_SUITE(route_exchanges_pass)

BOOST_AUTO_TEST_CASE(a_gather_is_a_message_each_way_and_a_copy) {
    BOOST_TEST(PlainStep({}, 2).after({}, {"forward of b"}) == R"(
forward of b:
  a.gathered: float32[8x2] = start_gather(a.output)
  finish a.gathered
  b.output: float32[4x2] = dense_forward(b.weight, zeros, a.gathered)
)");
    BOOST_TEST(PlainStep({}, 2).after({in_one_wave}, {"forward of b"}) == R"(
forward of b:
  send a.output to rank 1
  a.gathered[8:16] of float32[8x2] = receive from rank 1
  wait for a.output, a.gathered
  a.gathered[0:8] = copy(a.output)
  b.output: float32[4x2] = dense_forward(b.weight, zeros, a.gathered)
)");
}

BOOST_AUTO_TEST_CASE(a_large_sum_goes_in_waves) {
    BOOST_TEST(PlainStep({}, 2).after({in_small_waves}, {"backward of b"}) == R"(
backward of b:
  t5: float32[8x2] = dense_backward(a.gathered, b.output_grad, b.weight)
backward of b:
  send t5[8:10] to rank 1
  t6: float32[2] = receive from rank 1
  wait for t5, t6
  a.output_grad[0:2] of float32[4x2] = add(t5[0:2], t6)
  send t5[10:12] to rank 1
  t7: float32[2] = receive from rank 1
  wait for t5, t7
  a.output_grad[2:4] = add(t5[2:4], t7)
  send t5[12:14] to rank 1
  t8: float32[2] = receive from rank 1
  wait for t5, t8
  a.output_grad[4:6] = add(t5[4:6], t8)
  send t5[14:16] to rank 1
  t9: float32[2] = receive from rank 1
  wait for t5, t9
  a.output_grad[6:8] = add(t5[6:8], t9)
)");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
