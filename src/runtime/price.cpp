#include "runtime/price.hpp"

#include "job/validate.hpp"
#include "partition/microbatches.hpp"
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

PlannedGroup planned_group(const StepSchedule& schedule, Peers peers) {
    const Placement& placement = schedule.placement;
    const auto [rank, stage, replica] = schedule.seat;
    if (peers == Peers::stage)
        return {rank, placement.ranks(), placement.rank_of({0, stage, replica}), 1};
    if (peers == Peers::pipeline)
        return {stage, placement.stages.ranks(), placement.rank_of({rank, 0, replica}),
                placement.ranks()};
    return {replica, placement.replicas.ranks(), placement.rank_of({rank, stage, 0}),
            placement.rank_of({.replica = 1})};
}

Index waves_of(const ExchangeRoute& route, Index samples) {
    return Waves(route.from, route.to).count(samples, chunk_bytes / sizeof(float));
}

/// Lists the messages of each kind of action.
class MessageLister {
public:
    explicit MessageLister(StepVisitor& visitor) : visitor_(visitor), schedule_(visitor.schedule) {}

    void operator()(const Compute& action) { visitor_.work(action.work); }
    void operator()(const StartExchange& action) {
        visitor_.start_exchange(*action.route, schedule_[action.to].samples);
    }
    void operator()(const FinishExchange& action) {
        visitor_.finish_exchange(*action.route, schedule_[action.to].samples);
    }
    void operator()(const StartMessages& action) {
        const PlannedGroup group = planned_group(schedule_, action.peers);
        for (const auto& [peer, values] : action.receives)
            visitor_.receive(group.in_launch(peer), values.floats.size() * float_bytes);
        const auto send = action.peers == Peers::pipeline ? &StepVisitor::post : &StepVisitor::send;
        for (const auto& [peer, values] : action.sends)
            (visitor_.*send)(group.in_launch(peer), values.floats.size() * float_bytes);
    }
    void operator()(const FinishMessages& /*action*/) { visitor_.wait(); }

    void operator()(const Reduce& action) {
        visitor_.work(action.work);
        const TreeShape& tree = action.tree;
        const PlannedGroup group = planned_group(schedule_, tree.peers);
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
    StepVisitor& visitor_;
    const StepSchedule& schedule_;
};

Graph checked_graph(const Job& job, Index ranks) {
    check_between("--ranks", ranks, 1, Index{1} << 22);
    validate(job.train);
    return resolve(job.model, static_cast<int>(ranks));
}

}  // namespace

void StepVisitor::visit(const Action& action) { std::visit(MessageLister(*this), action.what); }

void StepVisitor::start_exchange(const ExchangeRoute& route, Index samples) {
    start_wave(route, samples, 0);
}

void StepVisitor::finish_exchange(const ExchangeRoute& route, Index samples) {
    for (Index wave = 0, waves = waves_of(route, samples); wave < waves; ++wave) {
        if (wave > 0) start_wave(route, samples, wave);
        wait();
        if (route.from.join != Terms::Join::copy) work(Work::memory(arriving_, 3));
    }
}

void StepVisitor::start_wave(const ExchangeRoute& route, Index samples, Index wave) {
    const PlannedGroup stage = planned_group(schedule, Peers::stage);
    const TransferPlan plan = plan_transfers(route.from, route.to, stage.rank);
    const Index waves = waves_of(route, samples);
    const auto floats = [&](const Transfer& transfer) {
        return wave_of(transfer.box, route.from.order, waves, wave).size() * samples;
    };
    arriving_ = 0;
    for (const Transfer& transfer : plan.receives) {
        if (transfer.peer == stage.rank) continue;
        receive(stage.in_launch(transfer.peer), floats(transfer) * float_bytes);
        arriving_ += floats(transfer);
    }
    for (const Transfer& transfer : plan.sends)
        send(stage.in_launch(transfer.peer), floats(transfer) * float_bytes);
}

PlannedLaunch::PlannedLaunch(const Job& planned, Index ranks)
    : job(planned),
      batch(job.data.synthetic > 0 ? std::min(job.train.batch, job.data.synthetic)
                                   : job.train.batch),
      graph(checked_graph(job, ranks)),
      placement(place(graph, group_size(job.run, ranks, std::ssize(graph.layers)), job.run)) {
    check_microbatch(graph, job.run, job.train);
}

void PlannedLaunch::rearrange(const RunOptions& run) {
    job.run = run;
    placement.arrange(graph, run);
}

std::unique_ptr<StepSchedule> PlannedLaunch::schedule(int rank, bool traced) const {
    StepGoal goal = StepGoal::training(job.train, batch, placement.replicas.ranks(),
                                       placement.seat_of(rank).replica, traced);
    // The messages of a program's own loss are not known, so those of the commonest stand in.
    if (goal.loss == LossKind::custom) goal.loss = LossKind::cross_entropy;
    // The data is not read, so files are taken to have a class for each pixel if they can.
    const Shape output = graph.output();
    goal.per_pixel = job.data.synthetic == 0 && job.train.loss == LossKind::cross_entropy &&
                     output.channels > 1 && output.pixels() > 1;
    return schedule_step(graph, placement, rank, job.run.backend, goal);
}

}  // namespace ganglion
