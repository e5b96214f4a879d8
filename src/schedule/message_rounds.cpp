#include "schedule/message_rounds.hpp"

#include <utility>

#include "schedule/frame.hpp"

namespace ganglion {
namespace {

Stretch stretch_of(ArrayPlace array, Range items, Index width) {
    return {array.tensor, Range{items.begin * width, items.end * width}.shifted(array.origin)};
}

/// Lists a message for each hop and each array.
void list_messages(const ButterflyPart& part, std::span<const Butterfly::Hop> hops,
                   std::span<const ArrayPlace> arrays, std::vector<Message>& messages) {
    for (const auto& [member, items] : hops) {
        for (const ArrayPlace array : arrays)
            messages.push_back({part.ranks[member], stretch_of(array, items, part.width)});
    }
}

}  // namespace

void MessageRounds::queue_halving(const ButterflyPart& part, const Butterfly::Round& plan,
                                  std::vector<ArrayPlace>& subtrees) {
    Round& round = rounds_.emplace_back();
    if (plan.other_subtrees == 0) return;
    const auto new_array = [&] {
        return ArrayPlace{schedule_->scratch(plan.kept.size() * part.width),
                          -plan.kept.begin * part.width};
    };
    list_messages(part, plan.sends, subtrees, round.sends);
    if (!plan.from_own_group.empty()) {
        // The slice has moved, so what this rank keeps is copied next to what it is sent.
        const Range stays = intersect(plan.held, plan.kept);
        for (ArrayPlace& subtree : subtrees) {
            const ArrayPlace old = std::exchange(subtree, new_array());
            round.additions.push_back(
                {stretch_of(old, stays, part.width), {}, stretch_of(subtree, stays, part.width)});
        }
        list_messages(part, plan.from_own_group, subtrees, round.receives);
    }
    std::vector<ArrayPlace> nodes(plan.other_subtrees);
    std::generate(nodes.begin(), nodes.end(), new_array);
    list_messages(part, plan.from_other_group, nodes, round.receives);
    nodes.insert(plan.on_left ? nodes.begin() : nodes.end(), subtrees.begin(), subtrees.end());
    for (const Merge merge : plan.merging.merges) {
        const Stretch left = stretch_of(nodes[merge.left], plan.kept, part.width);
        round.additions.push_back(
            {left, stretch_of(nodes[merge.right], plan.kept, part.width), left});
    }
    subtrees.clear();
    for (const std::size_t node : plan.merging.remaining) subtrees.push_back(nodes[node]);
}

void MessageRounds::queue_sum(const ButterflyPart& part, std::vector<ArrayPlace> subtrees,
                              ArrayPlace result) {
    for (const Butterfly::Round& plan : part.butterfly.rounds(part.member, part.items))
        queue_halving(part, plan, subtrees);
    rounds_.back().additions.back().sum = stretch_of(result, part.slice(), part.width);
}

void MessageRounds::queue_gather(const ButterflyPart& part, ArrayPlace values) {
    const std::vector<Butterfly::Round> plans = part.butterfly.rounds(part.member, part.items);
    for (auto plan = plans.rbegin(); plan != plans.rend(); ++plan) {
        Round& round = rounds_.emplace_back();
        list_messages(part, plan->sends, {&values, 1}, round.receives);
        list_messages(part, plan->from_own_group, {&values, 1}, round.sends);
        list_messages(part, plan->from_other_group, {&values, 1}, round.sends);
    }
}

void MessageRounds::schedule_additions(const std::vector<Addition>& additions) {
    for (const Addition& addition : additions) {
        const Index count = addition.sum.floats.size();
        if (count == 0) continue;
        const TensorIds uses{addition.left.tensor, addition.right.tensor, addition.sum.tensor};
        schedule_->compute(Work::memory(count, 3), uses, [addition, count](Frame& frame) {
            const auto view = [&](Stretch values) {
                return run_view(frame.data(values.tensor) + values.floats.begin, count);
            };
            if (addition.right.tensor == TensorId::none) {
                frame.backend.copy(view(addition.left), view(addition.sum));
            } else {
                frame.backend.add(view(addition.left), view(addition.right), view(addition.sum));
            }
        });
    }
}

void MessageRounds::advance() {
    if (std::exchange(started_, false)) {
        if (batch_) schedule_->finish_messages(peers_, *batch_);
        schedule_additions(rounds_.front().additions);
        rounds_.pop_front();
    }
    if (done()) return;
    Round& next = rounds_.front();
    started_ = true;
    batch_.reset();
    if (!next.sends.empty() || !next.receives.empty())
        batch_ = schedule_->start_messages(peers_, std::move(next.sends), std::move(next.receives));
}

}  // namespace ganglion
