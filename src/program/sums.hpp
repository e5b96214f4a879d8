#pragma once

// Sums whose terms are spread over ranks. They all work in one way: a rank computes the largest
// subtrees that it holds, sends them, and joins the subtrees that it is sent where they arrive, in
// the order of the tree. The functions differ only in who is sent what.

#include "partition/butterfly.hpp"
#include "program/builder.hpp"

namespace ganglion {

/// A view of some of an array's items, which starts with item number `first`.
struct Items {
    View view;
    Index first = 0;
};

/// This rank's part in a butterfly.
struct ButterflyPart {
    const Butterfly& butterfly;
    std::span<const int> ranks;  ///< of its members
    int member;
    Index items;
    Index width;  ///< the floats of an item

    Range slice() const { return butterfly.slice(member, items); }
};

/// For a large array. `subtrees` hold this rank's terms, and are overwritten. Its slice of the sum
/// goes to `result`.
void reduce_scatter(ProgramBuilder& program, Peers peers, const ButterflyPart& part,
                    std::vector<Items> subtrees, const Items& result);
/// The reverse: each rank starts with its slice of `values`, and ends with them all.
void all_gather(ProgramBuilder& program, Peers peers, const ButterflyPart& part,
                const View& values);

/// Adds the instructions that compute the subtree over some leaves.
using AddSubtree = std::function<void(Range leaves, const View& node)>;
/// Adds the instruction that joins two nodes. `joined` may be either.
using AddJoin = std::function<void(const View& left, const View& right, const View& joined)>;

/// For a small array, which each message carries whole. It takes half the rounds of the two above,
/// and every rank gets the `result`. With no `join`, the nodes are added.
void all_reduce(ProgramBuilder& program, const TreeShape& tree, const View& result,
                const AddSubtree& subtree, const AddJoin& join = {});

/// Replaces values by their sums over the replicas, or over the stages.
void sum_over(ProgramBuilder& program, Peers peers, const View& values);

}  // namespace ganglion
