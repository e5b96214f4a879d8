#pragma once

#include "runtime/engine.hpp"

namespace ganglion {

/// Chooses the steps that are rounds of spot checks, and draws their conclusion. It is the same on
/// every rank.
class SpotRounds {
public:
    explicit SpotRounds(const Engine& engine) : engine_(engine) {}

    /// `math = "fast"` has no arithmetic to be checked against.
    bool are_on() const {
        return engine_.options().spot_check && engine_.options().math == Math::exact;
    }
    bool is_due(Index step) const { return are_on() && step >= next_; }
    /// Makes the next step a round.
    void hasten() { next_ = 0; }

    /// Collective. Call it after a step that was due. Throws a HardwareError if any rank has
    /// computed wrongly.
    void conclude(Index step);
    /// The latest round that found nothing, or 0.
    Index last_clean() const { return last_clean_; }

private:
    const Engine& engine_;
    Index next_ = 0;
    Index last_clean_ = 0;
};

}  // namespace ganglion
