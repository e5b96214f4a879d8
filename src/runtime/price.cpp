#include "runtime/price.hpp"

#include "job/validate.hpp"
#include "partition/pairings.hpp"
#include "partition/tree.hpp"
#include "runtime/scheduler.hpp"

namespace ganglion {
namespace {

constexpr Index float_bytes = sizeof(float);

/// A group of ranks, as one of them sees it.
struct PlannedGroup {
    int rank;
    int size;
    int first;   ///< the launch's rank of member 0
    int stride;  ///< between the launch's ranks of two members

    int in_launch(int member) const { return first + member * stride; }
};

/// Lists the messages of each kind of action.
class MessageLister {
public:
    MessageLister(const StepSchedule& schedule, int rank, StepVisitor& visitor)
        : visitor_(visitor),
          schedule_(schedule),
          replica_{schedule.rank, schedule.placement.ranks(), rank - schedule.rank, 1},
          counterparts_{rank / replica_.size, schedule.placement.replicas.ranks(), schedule.rank,
                        replica_.size} {}

    void operator()(const Compute& action) { visitor_.work(action.work); }
    void operator()(const StartExchange& action) {
        visitor_.start_exchange(*action.route, schedule_[action.to].samples);
    }
    void operator()(const FinishExchange& action) {
        visitor_.finish_exchange(*action.route, schedule_[action.to].samples);
    }
    void operator()(const StartMessages& action) {
        const PlannedGroup& group = group_of(action.peers);
        for (const auto& [peer, values] : action.receives)
            visitor_.receive(group.in_launch(peer), values.floats.size() * float_bytes);
        for (const auto& [peer, values] : action.sends)
            visitor_.send(group.in_launch(peer), values.floats.size() * float_bytes);
    }
    void operator()(const FinishMessages& /*action*/) { visitor_.wait(); }

    void operator()(const Reduce& action) {
        visitor_.work(action.work);
        const TreeShape& tree = action.tree;
        const PlannedGroup& group = group_of(tree.peers);
        const Index leaves = divide_up(tree.elements({0, group.size}).size(), tree.grain);
        const auto bytes_of = [&](Range ranks) {
            return action.node_bytes *
                   std::ssize(subtrees(leaves_of(tree.elements(ranks), tree.grain), leaves));
        };
        const int members = pairing_ranks(tree.items->starts);
        for (const Pairing& pairing : pairings(members, group.rank)) {
            for (const int peer : pairing.targets(group.rank))
                visitor_.send(group.in_launch(peer), bytes_of(pairing.own));
            visitor_.receive(group.in_launch(pairing.source(group.rank)), bytes_of(pairing.other));
            visitor_.wait();
        }
        if (group.rank >= members)
            visitor_.receive(group.in_launch(group.rank - members), action.node_bytes);
        if (group.rank + members < group.size)
            visitor_.send(group.in_launch(group.rank + members), action.node_bytes);
        visitor_.wait();
    }

private:
    const PlannedGroup& group_of(Peers peers) const {
        return peers == Peers::replica ? replica_ : counterparts_;
    }

    StepVisitor& visitor_;
    const StepSchedule& schedule_;
    PlannedGroup replica_;
    PlannedGroup counterparts_;
};

int checked_replica_ranks(const Job& job, Index ranks) {
    check_between("--ranks", ranks, 1, Index{1} << 22);
    validate(job.train);
    return group_size(job.run, ranks);
}

}  // namespace

PlannedLaunch::PlannedLaunch(const Job& planned, Index ranks)
    : job(planned),
      replica_ranks(checked_replica_ranks(job, ranks)),
      batch(job.data.synthetic > 0 ? std::min(job.train.batch, job.data.synthetic)
                                   : job.train.batch),
      graph(resolve(job.model, static_cast<int>(ranks))),
      placement(place(graph, replica_ranks, job.run)) {}

std::unique_ptr<StepSchedule> PlannedLaunch::schedule(int rank, bool traced) const {
    StepGoal goal = StepGoal::training(job.train, batch, placement.replicas.ranks(),
                                       rank / replica_ranks, traced);
    // The messages of a program's own loss are not known, so those of the commonest stand in.
    if (goal.loss == LossKind::custom) goal.loss = LossKind::cross_entropy;
    // The data is not read, so files are taken to have a class for each pixel if they can.
    const Shape output = graph.output();
    goal.per_pixel = job.data.synthetic == 0 && job.train.loss == LossKind::cross_entropy &&
                     output.channels > 1 && output.pixels() > 1;
    return schedule_step(graph, placement, rank % replica_ranks, job.run.backend, goal);
}

void visit_step(const StepSchedule& schedule, int rank, StepVisitor& visitor) {
    MessageLister lister(schedule, rank, visitor);
    for (const Action& action : schedule.actions()) std::visit(lister, action.what);
}

}  // namespace ganglion
