#include "schedule/edges.hpp"

#include "schedule/frame.hpp"
#include "schedule/message_rounds.hpp"

namespace ganglion {
namespace {

ButterflyPart part_in(const Edge& edge, const SumGroup& group, int rank, Index width) {
    const auto member = std::lower_bound(group.ranks.begin(), group.ranks.end(), rank);
    return {edge.butterfly, group.ranks, static_cast<int>(member - group.ranks.begin()),
            group.features.size(), width};
}

/// Copies a tensor into the part of another that it overlaps, whatever their orders.
TensorId reorder(StepSchedule& schedule, TensorId from, TensorId to) {
    schedule.compute(Work::memory(schedule[to].floats(), 2), {from, to}, [=](Frame& frame) {
        for (const Box& held : frame[from].boxes()) {
            for (const Box& wanted : frame[to].boxes()) {
                const Box box = intersect(held, wanted);
                if (!box.empty()) frame.backend.copy(frame[from].view(box), frame[to].view(box));
            }
        }
    });
    return to;
}

/// Adds the butterfly of a sum, and returns the tensor with this rank's slice of the result.
TensorId halve(StepSchedule& schedule, const Edge& edge, const TensorIds& terms, TensorId sum,
               const std::function<void()>& meanwhile) {
    const Index width = schedule[sum].samples;
    const ButterflyPart part = part_in(edge, *edge.group_of(schedule.rank), schedule.rank, width);
    std::vector<ArrayPlace> subtrees;
    for (TensorId term : terms) {
        // A slice has to be consecutive floats.
        if (schedule[term].order != Order::samples_last) {
            term = reorder(schedule, term,
                           schedule.tensor(schedule[term].boxes, Order::samples_last, width));
        }
        subtrees.push_back({term});
    }
    const TensorId slice =
        edge.sums.in_place(schedule.rank)
            ? sum
            : schedule.tensor(edge.copies.to.boxes[schedule.rank], Order::samples_last, width);
    MessageRounds rounds(schedule, Peers::stage);
    rounds.queue_sum(part, subtrees, {slice, -part.slice().begin * width});
    rounds.advance();
    meanwhile();
    rounds.finish();
    return slice;
}

}  // namespace

TensorId gather(StepSchedule& schedule, const Edge& edge, TensorId owned) {
    const SumGroup* group = edge.group_of(schedule.rank);
    if (group == nullptr) return schedule.fetch(edge.copies, owned);
    const TensorId all = schedule.tensor(boxes_of(group->features, edge.copies.to.shape),
                                         Order::samples_last, schedule.samples());
    schedule.start_exchange(edge.copies, {owned}, all);
    schedule.finish_exchange(edge.copies, {owned}, all);
    MessageRounds rounds(schedule, Peers::stage);
    rounds.queue_gather(part_in(edge, *group, schedule.rank, schedule.samples()), {all});
    rounds.finish();
    return all;
}

TensorId gather_input(StepSchedule& schedule, const Connection& connection, TensorId written) {
    const TensorId gathered = gather(schedule, connection.edge, written);
    if (schedule[gathered].order == connection.reads.order) return gathered;
    return reorder(schedule, gathered, schedule.tensor(connection.reads));
}

TensorIds make_terms(StepSchedule& schedule, const Connection& connection, TensorId sum) {
    const auto& [reads, terms, edge] = connection;
    if (edge.group_of(schedule.rank) == nullptr && edge.sums.in_place(schedule.rank)) return {sum};
    TensorIds tensors;
    for (const Term& term : terms.of(schedule.rank))
        tensors.push_back(schedule.tensor(term.boxes, terms.order, schedule[sum].samples));
    return tensors;
}

void add_terms(StepSchedule& schedule, const Edge& edge, const TensorIds& terms, TensorId sum,
               const std::function<void()>& meanwhile) {
    const bool halves = edge.group_of(schedule.rank) != nullptr;
    const TensorIds sent = halves ? TensorIds{halve(schedule, edge, terms, sum, meanwhile)} : terms;
    schedule.start_exchange(edge.sums, sent, sum);
    if (!halves) meanwhile();
    schedule.finish_exchange(edge.sums, sent, sum);
}

}  // namespace ganglion
