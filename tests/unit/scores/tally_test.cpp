#include "scores/tally.hpp"

#include "scores/best_step.hpp"
#include "tests/support/thread_ranks.hpp"

namespace ganglion::testing {

BOOST_AUTO_TEST_SUITE(tallies)

BOOST_AUTO_TEST_CASE(a_class_that_never_occurs_is_left_out_of_the_means) {
    ClassTally tally(3);
    for (const auto& [truth, predicted] : {std::pair{0, 0}, {0, 2}, {2, 2}, {-1, 1}})
        tally.add(truth, predicted);
    Score score;
    tally.report_accuracy(score);
    tally.report_classes(score, true);
    BOOST_TEST(score.count == 3);
    BOOST_TEST(score.recall == (std::vector{0.5, 0.0, 1.0}));
    BOOST_TEST(score.macro_recall.value_or(0) == 0.75);
    BOOST_TEST(score.mean_iou.value_or(0) == 0.5);
}

BOOST_AUTO_TEST_CASE(many_classes_have_no_confusion_matrix) {
    ClassTally tally(ClassTally::confusion_limit + 1);
    tally.add(1000, 1000);
    Score score;
    tally.report_classes(score, false);
    BOOST_TEST((score.confusion.empty() && score.f1.back() == 1));
}

BOOST_AUTO_TEST_CASE(r2_keeps_its_digits_far_from_zero_and_takes_a_constant_target) {
    for (const Score& score : on_ranks(3, [](const Context& context) {
             const Range own = intersect(Range{context.rank(), context.rank() + 1}, {0, 2});
             ValueTally tally(2, own);
             for (const double sign : {-1, 1}) {
                 if (own.contains(0)) tally.add(0, 1e12 + 2 * sign, 1e12 + sign);
                 if (own.contains(1)) tally.add(1, 5, 8);
             }
             Score found;
             tally.report(context.communicator(), found);
             return found;
         })) {
        BOOST_TEST(score.r2.value_or(0) == 0.375);
        BOOST_TEST(score.mae.value_or(0) == 2);
    }
}

BOOST_AUTO_TEST_CASE(the_best_step_is_the_earliest_of_equals_and_never_nan) {
    Scores scores;
    const TrainOptions train{.patience = 2};
    const BestSoFar best(scores, train, 10);
    for (const double loss : {std::nan(""), 1.0, 1.0})
        scores.add(10 * (std::ssize(scores.step) + 1), {loss}, Monitor::loss);
    BOOST_TEST((best.best().value_or(BestStep()).step == 20 && !best.is_out_of_patience()));
    scores.add(35, {0.5}, Monitor::loss);
    BOOST_TEST(best.steps_to_keep() == (std::vector<Index>{35, 20}));
    scores.remove_last();
    scores.add(40, {2}, Monitor::loss);
    BOOST_TEST(best.is_out_of_patience());
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
