#pragma once

// The work and the messages of a training step, read from the schedule that the engine would run.

#include <ganglion/analysis.hpp>

#include "schedule/step_schedule.hpp"

namespace ganglion {

/// Is shown a rank's step, in order. Peers are ranks of the whole launch.
class StepVisitor {
public:
    explicit StepVisitor(const StepSchedule& its_schedule) : schedule(its_schedule) {}
    StepVisitor(const StepVisitor&) = delete;
    StepVisitor& operator=(const StepVisitor&) = delete;
    virtual ~StepVisitor() = default;

    const StepSchedule& schedule;

    void visit_step() {
        for (const Action& action : schedule.actions()) visit(action);
    }
    void visit(const Action& action);

    virtual void work(Work work) = 0;
    virtual void send(int peer, Index bytes) = 0;
    virtual void receive(int peer, Index bytes) = 0;
    virtual void wait() = 0;
    /// A message to another stage. It leaves at once, and wait() does not wait for it.
    virtual void post(int peer, Index bytes) { send(peer, bytes); }

    /// These list an exchange's messages. There may be one for every rank of the stage, so a
    /// visitor that needs only totals may do better.
    virtual void start_exchange(const ExchangeRoute& route, Index samples);
    virtual void finish_exchange(const ExchangeRoute& route, Index samples);

private:
    void start_wave(const ExchangeRoute& route, Index samples, Index wave);

    Index arriving_ = 0;  ///< the floats of the latest wave
};

/// A job on some number of ranks, none of which need exist.
class PlannedLaunch {
public:
    PlannedLaunch(const Job& planned, Index ranks);

    /// Changes to a layout that has the same ranks in a stage, and the same splits of layers.
    void rearrange(const RunOptions& run);

    /// A rank's training step on a whole batch.
    std::unique_ptr<StepSchedule> schedule(int rank, bool traced = false) const;

    Job job;
    const Index batch;
    const Graph graph;
    Placement placement;
};

/// What the rank of one of a launch's schedules holds and does.
RankPlan plan_rank(const PlannedLaunch& launch, const StepSchedule& schedule);

}  // namespace ganglion
