#pragma once

// Scores from true and predicted values. docs/scores.md defines them.

#include <ganglion/trainer.hpp>

namespace ganglion {

/// Counts pairs of a true and a predicted class. The ranks may share the pairs in any way.
class ClassTally {
public:
    static constexpr Index confusion_limit = 1000;

    explicit ClassTally(Index classes);

    /// A negative `truth` is ignored.
    void add(Index truth, Index predicted);

    /// Collective. Adds the counts of all ranks.
    void join(const Communicator& ranks) { ranks.sum(counts_); }

    void report_accuracy(Score& score) const;
    /// The confusion matrix, and the scores of each class.
    void report_classes(Score& score, bool with_iou) const;

private:
    enum Row { truths, predictions, hits, first_of_confusion };
    std::span<const std::uint64_t> row(Index number) const {
        return std::span(counts_).subspan(number * classes_, classes_);
    }

    Index classes_;
    std::vector<std::uint64_t> counts_;  ///< [Row][class]
};

/// Sums the errors of some of the targets. Each target belongs to one rank, which adds all of its
/// samples in order, so the sums do not depend on the number of ranks.
class ValueTally {
public:
    /// `own` are this rank's among all `targets`.
    ValueTally(Index targets, Range own);

    void add(Index target, double truth, double predicted);

    /// Collective, among the ranks that share the targets.
    void report(const Communicator& ranks, Score& score) const;

private:
    struct Sums {
        Index count = 0;
        double absolute_error = 0;
        double squared_error = 0;
        double mean = 0;               ///< of the true values so far
        double squared_deviation = 0;  ///< from that mean, by Welford's method
    };

    Index targets_;
    Range own_;
    std::vector<Sums> sums_;
};

}  // namespace ganglion
