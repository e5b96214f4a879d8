#pragma once

// The work and the messages of a training step, read from the program that the engine would run.

#include <ganglion/analysis.hpp>

#include "compile/compile.hpp"
#include "program/costs.hpp"

namespace ganglion {

/// Is shown a rank's instructions, in order. Peers are ranks of the whole launch.
class StepVisitor {
public:
    explicit StepVisitor(const Program& its_program) : program(its_program) {}
    StepVisitor(const StepVisitor&) = delete;
    StepVisitor& operator=(const StepVisitor&) = delete;
    virtual ~StepVisitor() = default;

    const Program& program;
    const int rank = program.step.placement.rank_of(program.step.coordinates);

    void visit(const Instruction& instruction);

    virtual void work(Work work) = 0;
    virtual void send(int peer, Index bytes) = 0;
    virtual void receive(int /*peer*/, Index /*bytes*/) {}
    virtual void wait() {}
    /// A message to another stage. It leaves at once, and wait() does not wait for it.
    virtual void post(int peer, Index bytes) { send(peer, bytes); }
};

/// A job on some number of ranks, none of which need exist.
class PlannedLaunch {
public:
    PlannedLaunch(const Job& planned, Index ranks);

    /// Changes to a layout that has the same ranks in a stage, and the same splits of layers.
    void rearrange(const RunOptions& run);

    /// A rank's training step on a whole batch.
    StepSetting step(int rank, bool traced = false) const;

    Job job;
    const Index batch;
    const Graph graph;
    Placement placement;
};

/// What a rank holds and does.
RankPlan plan_rank(const PlannedLaunch& launch, int rank);

}  // namespace ganglion
