#pragma once

// The work and the messages of a training step, read from the schedule that the engine would run.

#include <ganglion/job.hpp>

#include "schedule/step_schedule.hpp"

namespace ganglion {

/// Is shown a rank's step, in order. Peers are ranks of the whole launch.
class StepVisitor {
public:
    StepVisitor() = default;
    StepVisitor(const StepVisitor&) = delete;
    StepVisitor& operator=(const StepVisitor&) = delete;
    virtual ~StepVisitor() = default;

    virtual void work(Work work) = 0;
    virtual void send(int peer, Index bytes) = 0;
    virtual void receive(int peer, Index bytes) = 0;
    virtual void wait() = 0;

    /// An exchange within the rank's replica is shown whole, since it may have a message for every
    /// rank, and a visitor that needs only totals should not have to list them.
    virtual void start_exchange(const ExchangeRoute& route, Index samples) = 0;
    virtual void finish_exchange(const ExchangeRoute& route, Index samples) = 0;
};

/// A job on some number of ranks, none of which need exist.
class PlannedLaunch {
public:
    PlannedLaunch(const Job& planned, Index ranks);

    /// A rank's training step on a whole batch.
    std::unique_ptr<StepSchedule> schedule(int rank, bool traced = false) const;

    const Job job;
    const int replica_ranks;
    const Index batch;
    const Graph graph;
    const Placement placement;
};

/// `rank` is the schedule's rank in the whole launch.
void visit_step(const StepSchedule& schedule, int rank, StepVisitor& visitor);

}  // namespace ganglion
