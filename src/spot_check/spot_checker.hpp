#pragma once

// A round of spot checks is a step in which a few outputs of every product are computed again, on
// the host and in the reference arithmetic. It finds a core or a GPU that keeps computing wrongly.

#include <optional>

#include "program/program.hpp"
#include "spot_check/probe.hpp"

namespace ganglion {

class SpotChecker {
public:
    explicit SpotChecker(Backend& backend)
        : backend_(backend), operands_(backend), results_(backend) {}

    /// The key chooses the outputs.
    void begin_round(std::uint64_t key);
    /// Has the back end run a task of that layer, and checks it.
    void run(const Task& task, const GraphNode* layer);

    /// Says what was wrong first in this round, if anything was.
    const std::optional<std::string>& fault() const { return fault_; }
    /// That the checks of this round have taken.
    double seconds() const { return seconds_; }
    /// How many steps of this program may share one round like the latest, so that it takes about
    /// 0.5% of their time. It is an estimate from counts, so that runs are repeatable.
    Index steps_for_a_round(const Program& program, Index threads) const;

private:
    Backend& backend_;
    Probe operands_;
    Probe results_;
    std::uint64_t key_ = 0;
    Index values_read_ = 0;  ///< these two count this round's
    Index products_ = 0;
    double seconds_ = 0;
    std::optional<std::string> fault_;
};

}  // namespace ganglion
