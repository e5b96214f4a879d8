#pragma once

#include <ganglion/communicator.hpp>
#include <ganglion/options.hpp>

#include "comm/activity.hpp"

namespace ganglion {

/// Applies `run.stall_timeout` while it lives, and then restores the program's own setting.
class StallLimit {
public:
    StallLimit(const Communicator& ranks, const RunOptions& run)
        : ranks_(ranks), outer_(ranks.stall_timeout()) {
        constexpr double half_an_hour = 1800;
        ranks.set_stall_timeout(run.stall_timeout.value_or(outer_ > 0 ? outer_ : half_an_hour));
    }
    StallLimit(const StallLimit&) = delete;
    StallLimit& operator=(const StallLimit&) = delete;
    ~StallLimit() {
        ranks_.set_stall_timeout(outer_);
        Activity::set_step(0);
    }

private:
    Communicator ranks_;
    double outer_;
    Activity activity_{"setting up"};
};

}  // namespace ganglion
