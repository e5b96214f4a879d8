#include "output/progress.hpp"

#include <numeric>

#include "base/text.hpp"
#include "tests/support/check.hpp"

namespace ganglion::testing {

BOOST_AUTO_TEST_SUITE(progress_lines)

/// The loss of each step is its number.
std::vector<float> rising_losses(Index steps) {
    std::vector<float> losses(steps);
    std::iota(losses.begin(), losses.end(), 1.0F);
    return losses;
}

BOOST_AUTO_TEST_CASE(the_loss_does_not_depend_on_earlier_lines_or_launches) {
    for (const Index resumed_at : {0, 150, 290}) {
        for (const Index last_line : {291, 299}) {
            Progress progress({1000, 1, 5000}, resumed_at, 0);
            progress.next_line(rising_losses(last_line), 1);
            const std::string line = progress.next_line(rising_losses(300), 2).value_or("");
            BOOST_TEST(line.starts_with("step  300/1000  epoch 1  loss 293.000  "), line);
        }
    }
}

BOOST_AUTO_TEST_CASE(a_short_last_batch_counts_as_it_is) {
    Progress progress({12, 10, 25}, 0, 0);
    BOOST_TEST(progress.next_line(rising_losses(6), 10).value_or("") ==
               "step  6/12  epoch 2  loss 6.00000  5.0 samples/s  " + format_seconds(10) + " left");
}

BOOST_AUTO_TEST_CASE(a_sequence_model_shows_the_norm_and_the_tokens_since_the_last_line) {
    Progress progress({2, 1, 2}, 0, 0);
    progress.next_line(rising_losses(1), 1, "", {9, 500});
    BOOST_TEST(progress.next_line(rising_losses(2), 3, "", {0.25F, 4500}).value_or("") ==
               "step 2/2  epoch 1  loss 2.00000  grad norm 0.2500  2,000 tokens/s");
}

BOOST_AUTO_TEST_CASE(the_high_losses_of_the_first_steps_do_not_linger) {
    std::vector<float> losses(60, 0.25F);
    std::fill_n(losses.begin(), 40, 3.0F);
    const std::string line = Progress({60, 1, 5000}, 0, 0).next_line(losses, 1).value_or("");
    BOOST_TEST(line.starts_with("step 60/60  epoch 1  loss 0.250000"), line);
}

BOOST_AUTO_TEST_CASE(with_no_new_step_only_a_score_gets_a_line) {
    Progress progress({2, 1, 1}, 2, 0);
    BOOST_TEST(!progress.next_line(rising_losses(2), 1));
    BOOST_TEST(progress.next_line(rising_losses(2), 1, format_score({0.5, 0.25})).value_or("") ==
               "step 2/2  epoch 2  loss 2.00000  test loss 0.500000, accuracy 25.00%");
}

BOOST_AUTO_TEST_CASE(one_wrong_answer_shows_in_the_accuracy) {
    BOOST_TEST(
        format_score({.loss = 1, .accuracy = 0.999999, .count = 1000000}).ends_with("99.9999%"));
}

BOOST_AUTO_TEST_CASE(lines_come_every_two_seconds_at_first_and_every_minute_at_last) {
    Progress progress({9, 1, 1}, 0, 0);
    BOOST_TEST((!progress.is_due(1.9) && progress.is_due(2)));
    progress.next_line(rising_losses(1), 9000);
    BOOST_TEST((!progress.is_due(9059) && progress.is_due(9060)));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
