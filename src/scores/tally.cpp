#include "scores/tally.hpp"

#include <cmath>
#include <numeric>

#include "comm/merge.hpp"

namespace ganglion {
namespace {

double fraction(std::uint64_t part, std::uint64_t whole) {
    return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

std::uint64_t total_of(std::span<const std::uint64_t> counts) {
    return std::accumulate(counts.begin(), counts.end(), std::uint64_t{0});
}

}  // namespace

ClassTally::ClassTally(Index classes)
    : classes_(classes),
      counts_((first_of_confusion + (classes <= confusion_limit ? classes : 0)) * classes) {}

void ClassTally::add(Index truth, Index predicted) {
    if (truth < 0) return;
    ++counts_[truths * classes_ + truth];
    ++counts_[predictions * classes_ + predicted];
    if (truth == predicted) ++counts_[hits * classes_ + truth];
    if (classes_ <= confusion_limit) ++counts_[(first_of_confusion + truth) * classes_ + predicted];
}

void ClassTally::report_accuracy(Score& score) const {
    score.count = static_cast<Index>(total_of(row(truths)));
    score.accuracy = fraction(total_of(row(hits)), total_of(row(truths)));
}

void ClassTally::report_classes(Score& score, bool with_iou) const {
    std::uint64_t occurring = 0;
    for (Index number = 0; number < classes_; ++number) {
        const std::uint64_t right = row(hits)[number];
        const std::uint64_t both = row(truths)[number] + row(predictions)[number];
        occurring += both > 0 ? 1 : 0;
        score.precision.push_back(fraction(right, row(predictions)[number]));
        score.recall.push_back(fraction(right, row(truths)[number]));
        score.f1.push_back(fraction(2 * right, both));
        if (with_iou) score.iou.push_back(fraction(right, both - right));
        if (classes_ > confusion_limit) continue;
        const auto predicted = row(first_of_confusion + number);
        score.confusion.emplace_back(predicted.begin(), predicted.end());
    }
    const auto mean = [&](const std::vector<double>& each) {
        return std::accumulate(each.begin(), each.end(), 0.0) * fraction(1, occurring);
    };
    score.macro_precision = mean(score.precision);
    score.macro_recall = mean(score.recall);
    score.macro_f1 = mean(score.f1);
    if (with_iou) score.mean_iou = mean(score.iou);
}

ValueTally::ValueTally(Index targets, Range own)
    : targets_(targets), own_(own), sums_(own.size()) {}

void ValueTally::add(Index target, double truth, double predicted) {
    Sums& sums = sums_[target - own_.begin];
    const double error = predicted - truth;
    sums.absolute_error += std::abs(error);
    sums.squared_error += error * error;
    const double deviation = truth - sums.mean;
    sums.mean += deviation / static_cast<double>(++sums.count);
    sums.squared_deviation += deviation * (truth - sums.mean);
}

void ValueTally::report(const Communicator& ranks, Score& score) const {
    const auto mean_over_targets = [&](double (*of)(const Sums&)) {
        std::vector<double> each(targets_);
        std::transform(sums_.begin(), sums_.end(), each.begin() + own_.begin, of);
        merge_disjoint(ranks, each);
        return std::accumulate(each.begin(), each.end(), 0.0) / static_cast<double>(targets_);
    };
    score.mae = mean_over_targets(
        [](const Sums& sums) { return sums.absolute_error / static_cast<double>(sums.count); });
    score.rmse = mean_over_targets([](const Sums& sums) {
        return std::sqrt(sums.squared_error / static_cast<double>(sums.count));
    });
    score.r2 = mean_over_targets([](const Sums& sums) {
        // A constant target scores as in scikit-learn.
        if (sums.squared_deviation == 0) return sums.squared_error == 0 ? 1.0 : 0.0;
        return 1 - sums.squared_error / sums.squared_deviation;
    });
}

}  // namespace ganglion
