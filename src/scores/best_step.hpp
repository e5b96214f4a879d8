#pragma once

// Picks a run's best step from its validation scores, and says when to stop waiting for a better.

#include "store/scores.hpp"

namespace ganglion {

/// A view of a run's validation scores. It keeps no state, so a resumed run decides as an unbroken
/// one.
class BestSoFar {
public:
    /// `every` is the number of steps between two regular validations.
    BestSoFar(const Scores& scores, const TrainOptions& train, Index every)
        : scores_(scores), train_(train), every_(every) {}

    std::optional<BestStep> best() const {
        const auto found = position();
        if (!found) return {};
        return BestStep{scores_.step[*found], scores_.values(train_.monitor)[*found]};
    }

    /// Whether the last score is there only because the run ended. A longer run would not have it.
    bool last_is_irregular() const {
        return !scores_.step.empty() &&
               (every_ == 0 || scores_.step.back() == 0 || scores_.step.back() % every_ != 0);
    }

    /// The best step, and then the one that takes its place if the run is made longer.
    std::vector<Index> steps_to_keep() const {
        std::vector<Index> steps;
        const std::size_t count = scores_.step.size();
        for (const std::size_t first : {count, last_is_irregular() ? count - 1 : count}) {
            if (const auto found = scores_.best(train_.monitor, first))
                steps.push_back(scores_.step[*found]);
        }
        return steps;
    }

    bool is_out_of_patience() const {
        if (!train_.patience) return false;
        const auto found = position();
        return std::ssize(scores_.step) - (found ? static_cast<Index>(*found) + 1 : 0) >=
               *train_.patience;
    }

private:
    std::optional<std::size_t> position() const {
        return scores_.best(train_.monitor, scores_.step.size());
    }

    const Scores& scores_;
    const TrainOptions& train_;
    Index every_;
};

}  // namespace ganglion
