#pragma once

// One training step, as Engine would take it, worked out from the same placement and routes.

#include <ganglion/job.hpp>

#include "partition/hops.hpp"
#include "partition/placement.hpp"

namespace ganglion {

struct Work {
    double multiply_adds = 0;
    double leaves = 0;  ///< each of which is then added to a tree
    double bytes = 0;   ///< to and from memory
};

/// Is shown a rank's step. Peers are ranks of the whole launch.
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

    /// An Exchange within the rank's replica. Going `forward` the terms tile the tensor, and going
    /// backward `to` does. `meanwhile` is the work between its two halves.
    virtual void exchange(const Terms& from, const Layout& to, Index samples, bool forward,
                          Work meanwhile) = 0;
};

class StepPlan {
public:
    StepPlan(const Job& planned, Index ranks);

    /// Of a whole batch. A replica with none goes through the motions with one.
    Index samples_of(int rank) const;
    void walk(int rank, StepVisitor& visitor) const;

    const Job job;
    const int group;
    const int replicas;
    const Index batch;
    const Graph model;
    const Placement placement;

private:
    class Walk;

    /// In front of a layer, or of the loss.
    struct Joint {
        Terms written;
        InputRoute route;
    };

    Split one_each_;  ///< of the replicas
    std::vector<Joint> joints_;
};

}  // namespace ganglion
