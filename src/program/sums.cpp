#include "program/sums.hpp"

#include "partition/pairings.hpp"

namespace ganglion {
namespace {

View part_of(const Items& array, Range items, Index width) {
    return array.view.part((items.begin - array.first) * width, items.size() * width);
}

/// Lists a message for each hop and each array.
void list_messages(const ButterflyPart& part, std::span<const Butterfly::Hop> hops,
                   std::span<const Items> arrays, std::vector<Message>& messages) {
    for (const auto& [member, items] : hops) {
        for (const Items& array : arrays)
            messages.push_back({part.ranks[member], part_of(array, items, part.width)});
    }
}

/// One round of a butterfly. Afterwards `subtrees` are those of the joined groups. In the last
/// round, the last addition goes to `result`.
void halve(ProgramBuilder& program, Peers peers, const ButterflyPart& part,
           const Butterfly::Round& round, std::vector<Items>& subtrees, const Items* result) {
    // Even a round with nothing to do has its instructions, so that every member has equally many.
    if (round.other_subtrees == 0) return program.add(program.start(peers, {}, {}));
    const auto new_array = [&] {
        return Items{program.scratch(round.kept.size() * part.width), round.kept.begin};
    };
    std::vector<Message> sends;
    std::vector<Message> receives;
    list_messages(part, round.sends, subtrees, sends);
    if (!round.from_own_group.empty()) {
        // The slice has moved, so what this rank keeps is copied next to what it is sent.
        const Range stays = intersect(round.held, round.kept);
        for (Items& subtree : subtrees) {
            const Items old = std::exchange(subtree, new_array());
            program.copy(part_of(old, stays, part.width), part_of(subtree, stays, part.width));
        }
        list_messages(part, round.from_own_group, subtrees, receives);
    }
    std::vector<Items> nodes(round.other_subtrees);
    std::generate(nodes.begin(), nodes.end(), new_array);
    list_messages(part, round.from_other_group, nodes, receives);
    program.add(program.start(peers, std::move(sends), std::move(receives)));
    nodes.insert(round.on_left ? nodes.begin() : nodes.end(), subtrees.begin(), subtrees.end());
    const auto kept = [&](const Items& array) { return part_of(array, round.kept, part.width); };
    for (const Merge& merge : round.merging.merges) {
        const bool is_last = result != nullptr && &merge == &round.merging.merges.back();
        program.add_values(kept(nodes[merge.left]), kept(nodes[merge.right]),
                           kept(is_last ? *result : nodes[merge.left]));
    }
    subtrees.clear();
    for (const std::size_t node : round.merging.remaining) subtrees.push_back(nodes[node]);
}

/// Groups of ranks pair up, and each rank gets the subtrees of the other group.
class Doubling {
public:
    Doubling(ProgramBuilder& program, const TreeShape& tree, const View& result)
        : program_(program), tree_(tree), result_(result) {}

    void add_own_subtrees(const AddSubtree& subtree) {
        for (const Range leaves : subtrees_of({rank_, rank_ + 1}))
            subtree(leaves, nodes_.emplace_back(nodes_.empty() ? result_ : new_node()));
    }

    void add_rounds(const AddJoin& join) {
        const int members = pairing_ranks(tree_.items->starts);
        for (const Pairing& pairing : pairings(members, rank_)) add_round(pairing, join);
        if (rank_ >= members) return pass({}, {{rank_ - members, result_}});
        if (nodes_[0].tensor() != result_.tensor()) program_.copy(nodes_[0], result_);
        if (rank_ + members < tree_.items->ranks()) pass({{rank_ + members, result_}}, {});
    }

private:
    std::vector<Range> subtrees_of(Range ranks) const {
        return subtrees(leaves_of(tree_.elements(ranks), tree_.grain), leaves_);
    }
    View new_node() { return program_.scratch(result_.size(), result_.plan().type); }
    void pass(std::vector<Message> sends, std::vector<Message> receives) {
        program_.add(program_.start(tree_.peers, std::move(sends), std::move(receives)));
    }

    void add_round(const Pairing& pairing, const AddJoin& join) {
        std::vector<Message> sends;
        std::vector<Message> receives;
        for (const int peer : pairing.targets(rank_)) {
            for (const View& node : nodes_) sends.push_back({peer, node});
        }
        std::vector<Range> ranges = subtrees_of(pairing.other);
        Views all(ranges.size());
        for (View& node : all) receives.push_back({pairing.source(rank_), node = new_node()});
        pass(std::move(sends), std::move(receives));

        const std::vector<Range> own = subtrees_of(pairing.own);
        ranges.insert(pairing.on_left() ? ranges.begin() : ranges.end(), own.begin(), own.end());
        all.insert(pairing.on_left() ? all.begin() : all.end(), nodes_.begin(), nodes_.end());
        const MergePlan plan = plan_merges(ranges, leaves_);
        for (const Merge& merge : plan.merges) {
            const bool is_only_node = plan.remaining.size() == 1 && &merge == &plan.merges.back();
            const View joined = is_only_node ? result_ : all[merge.left];
            join(all[merge.left], all[merge.right], joined);
            all[merge.left] = joined;
        }
        nodes_.clear();
        for (const std::size_t node : plan.remaining) nodes_.push_back(all[node]);
    }

    ProgramBuilder& program_;
    const TreeShape& tree_;
    const View& result_;
    int rank_ = member_of(program_.step.coordinates, tree_.peers);
    Index leaves_ = divide_up(tree_.elements({0, tree_.items->ranks()}).size(), tree_.grain);
    Views nodes_;  ///< the subtrees of this rank's group so far
};

}  // namespace

void reduce_scatter(ProgramBuilder& program, Peers peers, const ButterflyPart& part,
                    std::vector<Items> subtrees, const Items& result) {
    const std::vector<Butterfly::Round> rounds = part.butterfly.rounds(part.member, part.items);
    for (const Butterfly::Round& round : rounds)
        halve(program, peers, part, round, subtrees, &round == &rounds.back() ? &result : nullptr);
}

void all_gather(ProgramBuilder& program, Peers peers, const ButterflyPart& part,
                const View& values) {
    const std::array all{Items{values}};
    const std::vector<Butterfly::Round> rounds = part.butterfly.rounds(part.member, part.items);
    for (auto round = rounds.rbegin(); round != rounds.rend(); ++round) {
        std::vector<Message> sends;
        std::vector<Message> receives;
        list_messages(part, round->sends, all, receives);
        list_messages(part, round->from_own_group, all, sends);
        list_messages(part, round->from_other_group, all, sends);
        program.add(program.start(peers, std::move(sends), std::move(receives)));
    }
}

void all_reduce(ProgramBuilder& program, const TreeShape& tree, const View& result,
                const AddSubtree& subtree, const AddJoin& join) {
    if (result.size() == 0) return;
    Doubling doubling(program, tree, result);
    doubling.add_own_subtrees(subtree);
    doubling.add_rounds(join ? join : std::bind_front(&ProgramBuilder::add_values, &program));
}

void sum_over(ProgramBuilder& program, Peers peers, const View& values) {
    const Placement& placement = program.step.placement;
    const Split& members = peers == Peers::pipeline ? placement.pipeline : placement.replicas;
    all_reduce(program, {.items = &members, .peers = peers}, values, [](Range, const View&) {});
}

}  // namespace ganglion
