#include "backend/openmp/team.hpp"

#include "tests/support/check.hpp"

namespace ganglion::testing {

BOOST_AUTO_TEST_SUITE(thread_teams)

BOOST_AUTO_TEST_CASE(running_out_of_memory_in_a_task_reaches_the_caller) {
    constexpr Index work = Index{1} << 40;
    Team team(3, 1000);
    BOOST_CHECK_THROW(team.run(9, work, [](Index, Scratch& own) { own.floats(Index{1} << 58); }),
                      std::bad_alloc);
    std::atomic<Index> sum = 0;
    team.run(9, work, [&](Index task, Scratch&) { sum += task; });
    BOOST_TEST(sum == 36);
}

BOOST_AUTO_TEST_CASE(a_large_buffer_is_usable_up_to_the_end_of_its_slack) {
    for (Index count = 1 << 18; count < 1 << 21; count += 100003) {
        const Buffer buffer = allocate_host(count);
        BOOST_TEST(buffer.get()[0] + buffer.get()[count + host_slack - 1] == 0);
    }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
