#include <set>

#include "tests/support/check.hpp"
#include "train/batches.hpp"
#include "train/optimizer.hpp"

namespace ganglion::testing {

BOOST_AUTO_TEST_SUITE(schedules)

BOOST_AUTO_TEST_CASE(past_its_end_a_schedule_stays_put) {
    const TrainOptions cosine{
        .lr = 1, .schedule = Schedule::cosine, .min_lr = 0.25F, .schedule_steps = 10};
    BOOST_TEST(learning_rate(cosine, 1) == 1);
    BOOST_TEST(learning_rate(cosine, 6) == 0.625F);
    BOOST_TEST(learning_rate(cosine, 11) == 0.25F);
    BOOST_TEST(learning_rate(cosine, 17) == 0.25F);
    const TrainOptions linear{
        .lr = 1, .schedule = Schedule::linear, .warmup_steps = 2, .schedule_steps = 10};
    BOOST_TEST(learning_rate(linear, 3) == 1);
    BOOST_TEST(learning_rate(linear, 10) == 0.125F);
    BOOST_TEST(learning_rate(linear, 12) == 0);
    const TrainOptions stepped{
        .lr = 1, .schedule = Schedule::step, .step_size = 3, .gamma = 0.5, .schedule_steps = 7};
    BOOST_TEST(learning_rate(stepped, 4) == 0.5F);
    BOOST_TEST(learning_rate(stepped, 100) == 0.25F);
}

BOOST_AUTO_TEST_CASE(an_epoch_has_each_sample_once_wherever_it_is_entered) {
    Batches unbroken(10, true, 1);
    std::multiset<Index> seen;
    for (Index step = 1; step <= 33; ++step) {
        Batches resumed(10, true, 1);
        const auto batch = unbroken.of(step, 101);
        BOOST_TEST(batch.size() == (step % 11 == 0 ? 1 : 10));
        BOOST_TEST(std::equal(batch.begin(), batch.end(), resumed.of(step, 101).begin()));
        seen.insert(batch.begin(), batch.end());
    }
    for (Index sample = 0; sample < 101; ++sample) BOOST_TEST(seen.count(sample) == 3);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
