#include "tests/support/programs.hpp"

namespace ganglion::testing {

BOOST_AUTO_TEST_SUITE(hoist_loads_pass)

BOOST_AUTO_TEST_CASE(the_loads_become_one_block) {
    PlainStep step;
    BOOST_TEST(step.after({hoist_loads}, {"input"}) == R"(
input of a:
  a.input: float32[4x2] = copy(t1)
)");
    std::vector<Range> places;
    for (const BlockFeed& feed : step.program().block) places.push_back(feed.place);
    // The numbers with three rules, the inputs and the targets.
    BOOST_CHECK(places == (std::vector<Range>{{0, 40}, {40, 48}, {48, 64}}));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
