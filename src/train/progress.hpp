#pragma once

#include <ganglion/trainer.hpp>

#include "store/checkpoint.hpp"

namespace ganglion {

/// Whole lines at growing intervals. A launcher hides whether stderr is a terminal, and these read
/// well on one and in a batch log.
class Progress {
public:
    Progress(const Context& context, const History& history, Index total, Index batch,
             Index samples);

    /// After each step.
    void tick();
    /// A line now, with the mean loss since the last one.
    void report(const std::optional<Score>& test = {});

private:
    Index samples_in(Index steps) const;

    const Context& context_;
    const History& history_;
    Index total_;
    Index batch_;
    Index samples_;
    Index first_step_;
    Index last_step_;
    double start_;
    double last_time_;
};

/// "test loss 0.3412, accuracy 88.51%"
std::string format_score(const Score& score);

}  // namespace ganglion
