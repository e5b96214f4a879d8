#include "runtime/price.hpp"

#include <bit>

#include "job/validate.hpp"
#include "partition/tree.hpp"
#include "runtime/scheduler.hpp"

namespace ganglion {
namespace {

constexpr Index float_bytes = sizeof(float);
constexpr Index whole_chunk = chunk_bytes / float_bytes;

/// A group of ranks, as one of them sees it.
struct PlannedGroup {
    int rank;
    int size;
    int first;   ///< the launch's rank of member 0
    int stride;  ///< between the launch's ranks of two members

    int in_launch(int member) const { return first + member * stride; }
};

/// Lists the messages of each kind of action, from the plans in partition/ that src/comm follows.
class MessageLister {
public:
    MessageLister(const StepSchedule& schedule, int rank, StepVisitor& visitor)
        : visitor_(visitor),
          samples_(schedule.samples()),
          replica_{schedule.rank, schedule.placement.ranks(), rank - schedule.rank, 1},
          counterparts_{rank / replica_.size, schedule.placement.replicas.ranks(), schedule.rank,
                        replica_.size} {}

    void operator()(const Compute& action) { visitor_.work(action.work); }
    void operator()(const StartExchange& action) {
        visitor_.start_exchange(*action.route, samples_);
    }
    void operator()(const FinishExchange& action) {
        visitor_.finish_exchange(*action.route, samples_);
    }
    void operator()(const StartHalving& action) {
        start_halving(replica_, action.butterfly, samples_);
    }
    void operator()(const FinishHalving& /*action*/) { finish_halving(replica_); }
    void operator()(const Spread& action) { spread(replica_, action.butterfly, samples_); }

    void operator()(const ReplicaSum& action) {
        const PlannedGroup& group = counterparts_;
        if (std::has_single_bit(static_cast<unsigned>(group.size))) {
            start_halving(group, {group.size, action.floats}, 1);
            finish_halving(group);
            return spread(group, {group.size, action.floats}, 1);
        }
        for (Index begin = 0; begin < action.floats; begin += whole_chunk) {
            const Range chunk{begin, std::min(begin + whole_chunk, action.floats)};
            const std::vector<Hop> hops = scatter_hops(chunk, group.size, group.rank);
            for (const Hop& hop : hops) trade(group, hop.peer, hop.send, hop.receive);
            visitor_.wait();
            visitor_.work(Work::memory(chunk.size(), 3));
            for (const Hop& hop : hops) trade(group, hop.peer, hop.receive, hop.send);
            visitor_.wait();
        }
    }

    void operator()(const Reduce& action) {
        visitor_.work(action.work);
        const TreeShape& tree = action.tree;
        const PlannedGroup& group = tree.over_replicas ? counterparts_ : replica_;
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
    void trade(const PlannedGroup& group, int peer, Range send, Range receive) {
        visitor_.receive(group.in_launch(peer), receive.size() * float_bytes);
        visitor_.send(group.in_launch(peer), send.size() * float_bytes);
    }

    void start_halving(const PlannedGroup& group, Butterfly butterfly, Index width) {
        hops_ = butterfly.hops(group.rank, width, whole_chunk);
        if (!hops_.empty()) trade(group, hops_[0].peer, hops_[0].send, hops_[0].receive);
    }

    void finish_halving(const PlannedGroup& group) {
        for (const Hop& hop : hops_) {
            if (&hop != hops_.data()) trade(group, hop.peer, hop.send, hop.receive);
            visitor_.wait();
            visitor_.work(Work::memory(hop.receive.size(), 3));
        }
    }

    void spread(const PlannedGroup& group, Butterfly butterfly, Index width) {
        const std::vector<Hop> hops =
            butterfly.hops(group.rank, width, std::max<Index>(butterfly.items * width, 1));
        for (auto hop = hops.rbegin(); hop != hops.rend(); ++hop) {
            trade(group, hop->peer, hop->receive, hop->send);
            visitor_.wait();
        }
    }

    StepVisitor& visitor_;
    Index samples_;
    PlannedGroup replica_;
    PlannedGroup counterparts_;
    std::vector<Hop> hops_;  ///< of the halving that has been started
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
    return schedule_step(graph, placement, rank % replica_ranks, job.run.backend, goal);
}

void visit_step(const StepSchedule& schedule, int rank, StepVisitor& visitor) {
    MessageLister lister(schedule, rank, visitor);
    for (const Action& action : schedule.actions()) std::visit(lister, action.what);
}

}  // namespace ganglion
