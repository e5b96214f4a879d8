#include "train/stopping.hpp"

#include <ganglion/trainer.hpp>

#include "tests/support/check.hpp"

namespace ganglion::testing {

BOOST_AUTO_TEST_SUITE(stopping)

bool no_stop_file() { return false; }

BOOST_AUTO_TEST_CASE(the_time_limit_leaves_room_for_the_slowest_step_and_two_saves) {
    StopMonitor monitor({.time_limit = 100}, no_stop_file, 0, 10);
    for (const double time : {20, 40, 50, 59}) BOOST_CHECK(monitor.decide(time) == Decision::go_on);
    BOOST_CHECK(monitor.decide(60) == Decision::time_limit);
}

BOOST_AUTO_TEST_CASE(a_timed_save_replaces_the_estimate_and_is_not_taken_for_a_step) {
    StopMonitor monitor({.time_limit = 30}, no_stop_file, 0, 1000);
    BOOST_CHECK(monitor.decide(1) == Decision::time_limit);
    monitor.note_save(1, 9);
    for (const double time : {10, 11, 12}) BOOST_CHECK(monitor.decide(time) == Decision::go_on);
    BOOST_CHECK(monitor.decide(13) == Decision::time_limit);
}

BOOST_AUTO_TEST_CASE(the_interval_between_saves_starts_at_the_end_of_the_last) {
    StopMonitor monitor({.output = {.checkpoint_every = {.seconds = 10}}}, no_stop_file, 5, 0);
    BOOST_CHECK(monitor.decide(14) == Decision::go_on);
    BOOST_CHECK(monitor.decide(15) == Decision::save);
    monitor.note_save(15, 18);
    BOOST_CHECK(monitor.decide(27) == Decision::go_on);
    BOOST_CHECK(monitor.decide(28) == Decision::save);
}

BOOST_AUTO_TEST_CASE(the_stop_file_is_not_looked_for_at_every_step) {
    int looks = 0;
    StopMonitor monitor(
        {}, [&] { return ++looks == 2; }, 0, 0);
    for (const double time : {0.0, 0.01, 0.1}) BOOST_CHECK(monitor.decide(time) == Decision::go_on);
    BOOST_CHECK(monitor.decide(1) == Decision::stop_file);
}

BOOST_AUTO_TEST_CASE(a_request_stops_one_run) {
    request_stop();
    StopMonitor monitor({}, no_stop_file, 0, 0);
    BOOST_CHECK(monitor.decide(0) == Decision::signal);
    BOOST_CHECK(monitor.decide(0) == Decision::go_on);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
