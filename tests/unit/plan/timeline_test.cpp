#include "plan/timeline.hpp"

#include <fmt/format.h>

#include "tests/support/check.hpp"
#include "tests/support/draws.hpp"
#include "tests/support/queued_run.hpp"

namespace ganglion::testing {
namespace {

/// Its first layers are read again by its last ones, across any stages between them.
constexpr const char* far_readers = R"(
layer = [
  { name = "a", type = "conv", filters = 8, kernel = 3, padding = 1 },
  { name = "b", type = "conv", filters = 8, kernel = 3, padding = 1 },
  { name = "c", type = "group_norm", groups = 2 },
  { name = "d", type = "conv", filters = 8, kernel = 3, padding = 1 },
  { name = "e", type = "add", inputs = ["d", "b"] },
  { name = "f", type = "conv", filters = 8, kernel = 3, padding = 1 },
  { name = "g", type = "concat", inputs = ["f", "a", "c"] },
  { type = "conv", filters = 3, kernel = 1 },
  { type = "dense", size = 300 },
  { type = "dense", size = 5 },
]
model.input = [2, 12, 4]
)";

/// A program with no instructions, to which a test adds events.
Timeline empty_timeline() {
    const Job job = job_on("cuda", small_dense);
    const PlannedLaunch launch(job, 1);
    return {Program(launch.step(0)), Cluster::of(job, 1, 0)};
}

void add_list(Timeline& timeline, double work_before, Timeline::List list, double work_meanwhile) {
    timeline.events.push_back({work_before, true, timeline.lists.size()});
    timeline.events.push_back({work_meanwhile, false, timeline.lists.size()});
    timeline.lists.push_back(std::move(list));
    timeline.work_seconds += work_before + work_meanwhile;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(timelines)

BOOST_AUTO_TEST_CASE(a_message_waits_for_the_later_rank_and_travels_during_work) {
    std::vector ranks(2, empty_timeline());
    add_list(ranks[0], 1, {{{1, 8}}, {}, 3}, 0);
    add_list(ranks[1], 5, {{}, {{0, 8}}, 3}, 2);
    const StepTime time = simulate(ranks);
    BOOST_TEST(time.seconds == 8);
    BOOST_TEST(time.waiting == 0.5);
}

BOOST_AUTO_TEST_CASE(a_mismatch_and_a_deadlock_are_errors) {
    std::vector ranks(2, empty_timeline());
    for (const int rank : {0, 1}) {
        add_list(ranks[rank], 0, {{{1 - rank, 8}}, {}}, 0);
        add_list(ranks[rank], 0, {{}, {{1 - rank, 8}}}, 0);
    }
    BOOST_TEST(fails_with<RunError>([&] { simulate(ranks); }, "would wait for ever"));
    ranks[1].lists[0] = {{}, {{0, 4}}};
    BOOST_TEST(
        fails_with<RunError>([&] { simulate(ranks); }, "8 bytes to rank 1, which expects 4"));
}

BOOST_AUTO_TEST_CASE(the_messages_of_every_layout_fit_into_one_order) {
    Draws draws(31);
    const std::array texts{small_dense, small_resnet, small_gpt, far_readers, far_readers};
    const std::array splits{"auto", "rows", "filters"};
    const std::array grids{"auto", "neurons", "grid"};
    for (int round = 0; round < 150; ++round) {
        const char* text = texts[round % texts.size()];
        const Index replicas = draws.between(1, 3);
        const Index stages = draws.between(1, text == small_dense ? 3 : 6);
        const Index ranks = replicas * stages * (round % 7 == 0 ? 9 : draws.between(1, 4));
        const Job job = job_on(
            "cuda", text,
            {fmt::format("run.replicas={}", replicas), fmt::format("run.stages={}", stages),
             fmt::format("run.recompute={}", round % 3 == 0), "train.sample_grain=1",
             fmt::format("run.microbatch={}", text == small_resnet ? 0 : draws.between(0, 2)),
             fmt::format("train.batch={}", draws.between(1, 12)),
             fmt::format("run.conv_split={}", splits[draws.between(0, 2)]),
             fmt::format("run.dense_split={}", grids[draws.between(0, 2)])});
        BOOST_TEST_CONTEXT("on " << ranks << " ranks: " << to_toml(job)) {
            BOOST_TEST(simulate_step(job, ranks).seconds > 0);
        }
    }
}

BOOST_AUTO_TEST_CASE(equal_replicas_take_the_estimated_time_and_hide_part_of_their_sums) {
    const Job job = job_on("cuda", small_dense,
                           {"model.input=4096", "layer.layer1.size=4096", "layer.layer2.size=4096",
                            "data.synthetic=0", "data.train=\"unread.h5\"", "train.batch=65536",
                            "train.sample_grain=256", "run.replicas=16"});
    const StepTime simulated = simulate_step(job, 16);
    const std::optional<StepTime> estimated = plan_launch(job, 16).time;
    BOOST_TEST(estimated.value_or(StepTime{}).seconds == simulated.seconds,
               boost::test_tools::tolerance(0.01));
    const PlannedLaunch launch(job, 16);
    const Timeline timeline(*compile_step(launch.step(0)), Cluster::of(job, 16, 0));
    double on_links = 0;
    for (const Timeline::List& list : timeline.lists) on_links += list.seconds;
    BOOST_TEST(simulated.waiting * simulated.seconds < on_links);
    BOOST_TEST(simulate_step(job, 16, 1).seconds > simulated.seconds);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
