#pragma once

// The fixed tree that joins the leaves of a sum: of n > 1 leaves, the left subtree takes the
// largest power of two below n.

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include <ganglion/shape.hpp>

namespace ganglion {

/// The leaf length of a sum over a neuron's inputs.
constexpr Index input_leaf = 256;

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

/// Joins leaves as they come, like a binary counter: a new leaf absorbs one stacked subtree for
/// each trailing 1 in its index.
template <class Value>
class TreeSum {
public:
    void add(Value leaf) {
        for (Index index = count_++; index % 2 == 1; index /= 2) leaf = stack_[--depth_] + leaf;
        stack_[depth_++] = leaf;
    }

    /// With +0 added, so that a zero has one sign however it came about.
    Value total() const {
        Value sum = 0;
        for (std::size_t level = depth_; level-- > 0;) sum = stack_[level] + sum;
        return sum;
    }

private:
    std::array<Value, 64> stack_;
    std::size_t depth_ = 0;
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
