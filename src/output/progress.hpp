#pragma once

#include <span>
#include <string>

#include <cmath>
#include <ganglion/trainer.hpp>

namespace ganglion {

/// Words the progress lines, and spaces them at growing intervals. They are whole lines, which read
/// well on a terminal and in a batch log, because a launcher hides which of the two stderr is.
/// Times are seconds on any steady clock.
class Progress {
public:
    struct Plan {
        Index steps = 0;  ///< of the whole run
        Index batch = 1;
        Index samples = 1;  ///< in an epoch
    };

    struct Measures {
        float gradient_norm;  ///< of the latest step; NaN if it is not known
        Index tokens;         ///< in this launch so far; 0 unless it is a sequence model
    };

    /// `step` is the number of steps that earlier launches have done.
    Progress(const Plan& plan, Index step, double time);

    bool is_due(double time) const;

    /// The next line, or nothing if there is neither a new step nor a score to report.
    /// `losses` has every step of the run so far. The line shows the mean of the latest twentieth
    /// of them, and of 20 at most, so that the number does not depend on when lines are printed.
    std::optional<std::string> next_line(std::span<const float> losses, double time,
                                         const std::string& score = "",
                                         Measures measures = {NAN, 0});

private:
    Index steps_per_epoch() const { return divide_up(plan_.samples, plan_.batch); }
    Index samples_in(Index steps) const;

    Plan plan_;
    Index first_step_;
    Index last_step_;        ///< at the last line
    Index last_tokens_ = 0;  ///< likewise
    double start_;
    double last_time_;
};

/// "test loss 0.341207, accuracy 88.51%, F1 0.884716"
std::string format_score(const Score& score, std::string_view data = "test");

}  // namespace ganglion
