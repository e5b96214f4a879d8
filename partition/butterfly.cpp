#include "partition/butterfly.hpp"

#include <bit>

namespace ganglion {

Range Butterfly::Group::slice(int member, Index items) const {
    return even_part(items, members.size(), slices[member - members.begin]);
}

std::vector<Butterfly::Hop> Butterfly::Group::hops(Range wanted, Index items, int self) const {
    std::vector<Hop> list;
    while (!wanted.empty()) {
        const Index number = ((wanted.begin + 1) * members.size() - 1) / items;
        const Range part = intersect(wanted, even_part(items, members.size(), number));
        if (holders[number] != self) list.push_back({holders[number], part});
        wanted.begin = part.end;
    }
    return list;
}

Butterfly::Butterfly(Split leaves) : leaves_(std::move(leaves)) { add_group({0, leaves_.ranks()}); }

/// A cut at a multiple of a large power of two leaves each part with few subtrees. Only the middle
/// third is searched, so that no member has more than a few partners in a round.
Index Butterfly::best_cut(Range members) const {
    const Index margin = divide_up(members.size(), 3);
    const auto alignment = [&](Index member) {
        return std::countr_zero(static_cast<std::uint64_t>(leaves_.starts[member]));
    };
    Index best = members.begin + margin;
    for (Index cut = best + 1; cut <= members.end - margin; ++cut) {
        if (alignment(cut) > alignment(best)) best = cut;
    }
    return best;
}

std::size_t Butterfly::add_group(Range members) {
    Group group{members};
    if (members.size() == 1) {
        group.holders = {static_cast<int>(members.begin)};
    } else {
        const Index cut = best_cut(members);
        group.left = add_group({members.begin, cut});
        group.right = add_group({cut, members.end});
        const Group& left = groups_[group.left];
        const Group& right = groups_[group.right];
        group.rounds = 1 + std::max(left.rounds, right.rounds);
        // The new slices go in the order of the centres of the old ones, so that each member keeps
        // items that it already holds.
        const Index lefts = left.members.size();
        const Index rights = right.members.size();
        for (Index l = 0, r = 0; l + r < members.size();) {
            const bool takes_left = l < lefts && (2 * l + 1) * rights <= (2 * r + 1) * lefts;
            group.holders.push_back(takes_left ? left.holders[l++] : right.holders[r++]);
        }
    }
    group.slices.resize(members.size());
    for (int slice = 0; slice < members.size(); ++slice)
        group.slices[group.holders[slice] - members.begin] = slice;
    groups_.push_back(std::move(group));
    return groups_.size() - 1;
}

std::vector<Range> Butterfly::subtrees_of(const Group& group) const {
    return subtrees({leaves_.starts[group.members.begin], leaves_.starts[group.members.end]},
                    leaves_.total());
}

std::vector<Butterfly::Round> Butterfly::rounds(int member, Index items) const {
    std::vector<Round> list(groups_.back().rounds);
    for (const Group* both = &groups_.back(); both->rounds > 0;) {
        const Group& left = groups_[both->left];
        const Group& right = groups_[both->right];
        Round& round = list[both->rounds - 1];
        round.on_left = left.members.contains(member);
        const Group& own = round.on_left ? left : right;
        const Group& other = round.on_left ? right : left;
        round.held = own.slice(member, items);
        round.kept = both->slice(member, items);
        round.sends = both->hops(round.held, items, member);
        round.from_other_group = other.hops(round.kept, items, member);
        round.from_own_group = own.hops(round.kept, items, member);
        round.other_subtrees = std::ssize(subtrees_of(other));
        std::vector<Range> nodes = subtrees_of(left);
        for (const Range node : subtrees_of(right)) nodes.push_back(node);
        round.merging = plan_merges(nodes, leaves_.total());
        both = &own;
    }
    return list;
}

}  // namespace ganglion
