#include "tests/support/programs.hpp"

namespace ganglion::testing {

BOOST_AUTO_TEST_SUITE(embed_bands_pass)

BOOST_AUTO_TEST_CASE(ghost_rows_arrive_beside_the_band_and_nothing_is_copied) {
    PlainStep step({"run.conv_split=rows"}, 2, two_convolutions);
    const auto route = [](Program& program) { route_exchanges(program, 1024); };
    BOOST_TEST(step.after({drop_padding, overlap_messages, fuse, drop_copies, embed_bands, route},
                          {"forward of a", "forward of b"}) == R"(
forward of a:
  a.gathered[0:32] of float32[2x3x4x2] = conv_forward(a.weight, zeros, a.input)
  a.gathered[0:32] = activate(a.gathered[0:32]) relu6
forward of b:
  send a.gathered[16:32] to rank 1
  a.gathered[32:48] = receive from rank 1
  wait for a.gathered
  b.output: float32[2x2x4x2] = conv_forward(b.weight, zeros, a.gathered)
)");
}

BOOST_AUTO_TEST_CASE(a_band_that_changes_after_its_exchange_keeps_its_own_tensor) {
    // Nothing reads the output of `a` after the sum, which therefore takes its place.
    PlainStep step({"run.conv_split=rows", "train.freeze=[\"a\"]"}, 2, two_convolutions);
    const std::string before =
        step.after({drop_padding, overlap_messages, fuse, drop_copies}, {"forward"});
    BOOST_TEST(before.find("a.output = add(a.output, ") != std::string::npos);
    BOOST_TEST(step.after({embed_bands}, {"forward"}) == before);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
