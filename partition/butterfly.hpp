#pragma once

// Adds an array over any number of ranks in about log2(ranks) rounds, in the order of the tree.

#include <vector>

#include "partition/split.hpp"
#include "partition/tree.hpp"

namespace ganglion {

/// The plan of a reduce-scatter by recursive halving. Run in reverse, it is an all-gather.
/// The ranks that take part are its members. Each starts with the sums of its own subtrees, for
/// every item of an array. In each round, two neighbouring groups of members merge and divide the
/// items again. Each member then has a slice about half as long, summed over the subtrees of both
/// groups. The first rounds carry the most data. They are between the nearest members, which are
/// the likeliest to share a node.
class Butterfly {
public:
    /// One message: the items that are sent to a member, or received from it.
    struct Hop {
        int member;
        Range items;
    };

    /// One member's part in a round. A hop carries every subtree that its sender has.
    struct Round {
        Range held;  ///< the member's slice before the round
        Range kept;  ///< the member's slice after the round
        std::vector<Hop> sends{};
        std::vector<Hop> from_other_group{};
        /// If the groups differ in size, the kept slice may reach outside the held one.
        std::vector<Hop> from_own_group{};
        Index other_subtrees = 0;
        bool on_left = true;
        MergePlan merging{};  ///< joins the left group's subtrees and then the right group's
    };

    Butterfly() = default;
    /// `leaves` gives each member its leaves of the sum, and each must have at least one.
    explicit Butterfly(Split leaves);

    int members() const { return groups_.empty() ? 0 : leaves_.ranks(); }

    /// All members have equally many rounds, so a member may have nothing to do in some.
    std::vector<Round> rounds(int member, Index items) const;
    /// The items whose whole sums a member has after the last round.
    Range slice(int member, Index items) const { return groups_.back().slice(member, items); }

private:
    /// Consecutive members that have merged. Each holds an equal slice of the group's sums.
    struct Group {
        Range members;
        int rounds = 0;  ///< the number of rounds that it takes to form the group
        std::size_t left = 0;
        std::size_t right = 0;
        std::vector<int> holders{};  ///< the member that holds each slice
        std::vector<int> slices{};   ///< the slice that each member holds

        Range slice(int member, Index items) const;
        /// The parts of `wanted` that members other than `self` hold.
        std::vector<Hop> hops(Range wanted, Index items, int self) const;
    };

    std::size_t add_group(Range members);
    Index best_cut(Range members) const;
    std::vector<Range> subtrees_of(const Group& group) const;

    Split leaves_;
    std::vector<Group> groups_;  ///< each group comes after the two that it is merged from
};

}  // namespace ganglion
