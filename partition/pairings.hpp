#pragma once

// The rounds of a reduction whose values are small, so that each message carries all of them.

#include <span>
#include <vector>

#include <ganglion/shape.hpp>

namespace ganglion {

/// One round of a reduction, in which two neighbouring groups of ranks combine their results. The
/// left group is as large as the right, or one rank larger.
struct Pairing {
    Range own;
    Range other;

    bool on_left() const { return own.begin < other.begin; }
    /// In an all-reduce, the ranks of the other group that `rank` receives from and sends to.
    int source(int rank) const;
    std::vector<int> targets(int rank) const;
};

/// A rank's pairings, from single ranks up to the two halves. It has none if rank >= ranks.
std::vector<Pairing> pairings(int ranks, int rank);

/// How many ranks take part in the rounds of an all-reduce. If the ranks beyond a power of two hold
/// no elements, they are left out, so that halving the ranks also halves the tree. Each such rank r
/// then gets the result from rank r - pairing_ranks().
int pairing_ranks(std::span<const Index> starts);

}  // namespace ganglion
