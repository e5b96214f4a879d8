#pragma once

// The fixed tree that joins the leaves of a sum: of n > 1 leaves, the left subtree takes the
// largest power of two below n.

#include <array>
#include <bit>
#include <cstddef>
#include <span>
#include <vector>

#include <ganglion/shape.hpp>

#include "base/arithmetic.hpp"

namespace ganglion {

/// The two subtrees of a node of more than one leaf.
inline std::pair<Range, Range> halves(Range leaves) {
    const auto left = static_cast<Index>(std::bit_floor<std::uint64_t>(leaves.size() - 1));
    return {{leaves.begin, leaves.begin + left}, {leaves.begin + left, leaves.end}};
}

/// The fewest complete subtrees that cover `leaves`, in a tree of `total` leaves, in order.
std::vector<Range> subtrees(Range leaves, Index total);

/// One addition: node `left` becomes the sum of itself and node `right`.
struct Merge {
    std::size_t left;
    std::size_t right;
    bool operator==(const Merge&) const = default;
};

struct MergePlan {
    std::vector<Merge> merges;
    std::vector<std::size_t> remaining;  ///< the nodes that hold a result afterwards
};

/// Joins adjacent complete subtrees, given in order, as far as the tree of `total` leaves allows.
MergePlan plan_merges(std::span<const Range> nodes, Index total);

/// Calls absorb(level) for each earlier subtree that is to be added to leaf number `leaf`, nearest
/// first. This works like the carries of a binary counter: the subtree at a level has 2^level
/// leaves, and there is one to add for each trailing 1 in the leaf's number. Returns the level at
/// which the caller must keep the result for a later leaf.
template <class Absorb>
[[gnu::always_inline]] constexpr int absorb_completed(Index leaf, Absorb absorb) {
    int level = 0;
    for (; (leaf & 1) != 0; leaf >>= 1) absorb(level++);
    return level;
}

/// Like absorb_completed, but for the last leaf, which absorbs every subtree still waiting.
template <class Absorb>
[[gnu::always_inline]] constexpr void absorb_remaining(Index leaf, Absorb absorb) {
    for (int level = 0; leaf != 0; leaf >>= 1, ++level) {
        if ((leaf & 1) != 0) absorb(level);
    }
}

/// Computes a tree on a stack that the caller keeps. make_leaf(leaf, place) puts a leaf at a place
/// on the stack, and join(place) adds the value at place + 1 to the one at `place`. The root ends
/// at place 0, and no place is above log2(leaves).
template <class MakeLeaf, class Join>
void walk_tree(Index leaves, MakeLeaf make_leaf, Join join) {
    Index top = 0;
    const auto absorb = [&](int /*level*/) { join(--top); };
    for (Index leaf = 0; leaf < leaves; ++leaf, ++top) {
        make_leaf(leaf, top);
        if (leaf + 1 < leaves) {
            absorb_completed(leaf, absorb);
        } else {
            absorb_remaining(leaf, absorb);
        }
    }
}

/// Computes the same tree level by level, when all leaves are in memory. join_level(gap, pairs)
/// adds, for each i below `pairs`, the value at 2 * gap * i + gap to the one at 2 * gap * i.
template <class JoinLevel>
void join_by_levels(Index leaves, JoinLevel join_level) {
    for (Index gap = 1; gap < leaves; gap *= 2) join_level(gap, divide_up(leaves - gap, 2 * gap));
}

/// Adds single values in tree order. Their number need not be known in advance.
template <class Value>
class TreeSum {
public:
    void add(Value leaf) {
        const int level = absorb_completed(count_++, [&](int at) { leaf = waiting_[at] + leaf; });
        waiting_[level] = leaf;
    }

    /// Returns the sum plus +0, so that a zero result is never negative.
    Value total() const {
        Value sum = 0;
        absorb_remaining(count_, [&](int at) { sum = waiting_[at] + sum; });
        return sum;
    }

private:
    std::array<Value, 64> waiting_;
    Index count_ = 0;
};

/// The sum of `count` terms in leaves of `leaf`. `chain(sum, i)` returns `sum` with term i added.
template <class Value = float, class Chain>
Value ordered_sum(Index count, Index leaf, Chain chain) {
    TreeSum<Value> tree;
    for (Index begin = 0; begin < count; begin += leaf) {
        Value sum = 0;
        for (Index i = begin; i < std::min(begin + leaf, count); ++i) sum = chain(sum, i);
        tree.add(sum);
    }
    return tree.total();
}

}  // namespace ganglion
