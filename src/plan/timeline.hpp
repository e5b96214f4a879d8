#pragma once

// The time of a step, from the programs of its ranks.

#include "plan/cluster.hpp"
#include "plan/price.hpp"

namespace ganglion {

/// A rank's program, reduced to what takes time.
struct Timeline {
    struct List {
        std::vector<Transit> sends;
        std::vector<Transit> receives;
        double seconds = 0;
    };
    /// Some work, and then the start or the finish of a list.
    struct Event {
        double work_seconds;
        bool starts;
        std::size_t list;
    };

    Timeline(const Program& program, const Cluster& cluster);

    std::vector<List> lists;  ///< in the order of their starts; none is empty
    std::vector<Event> events;
    double last_work_seconds = 0;  ///< after all events
    double work_seconds = 0;       ///< in all
    std::size_t pass_events = 0;   ///< those before the end of the last backward pass
    double last_pass_seconds = 0;  ///< of the work between those and that end
};

struct Estimate {
    StepTime time;
    double bubble = 0;  ///< as in LayoutEstimate
};

/// Times the first rank of each stage as if no peer were late. That rank has the most of its
/// stage's work, and the first replica has the most samples.
Estimate estimate_step(const PlannedLaunch& launch, const Cluster& cluster);

/// Runs the timelines of all ranks as NCCL would: a rank's lists go one at a time, and each waits
/// until its peers have come to theirs. Throws a RunError if they do not match, or never could end.
StepTime simulate(std::span<const Timeline> ranks);

}  // namespace ganglion
