#pragma once

#include <vector>

#include <ganglion/shape.hpp>

namespace ganglion {

/// Consecutive items shared among ranks: rank r owns [starts[r], starts[r + 1]).
struct Split {
    std::vector<Index> starts;

    int ranks() const { return static_cast<int>(starts.size()) - 1; }
    Index total() const { return starts.back(); }
    Range of(int rank) const { return {starts[rank], starts[rank + 1]}; }
    int owner(Index item) const;
    int busy_ranks() const;
    Index heaviest() const;
    bool operator==(const Split&) const = default;
};

/// Splits whole units of `unit` items as evenly as possible. Earlier ranks take the remainder.
Split split_evenly(Index items, int ranks, Index unit = 1);

/// Splits whole leaves of `grain` items. The cuts are aligned to the largest power of two that
/// keeps the busiest rank's load within 4% of the best possible. An aligned range has fewer
/// subtrees, so its rank sends fewer partial sums.
Split split_leaves(Index items, Index grain, int ranks);

/// The leaves, of `grain` items each, that hold these items.
inline Range leaves_of(Range items, Index grain) {
    return items.empty() ? Range{} : Range{items.begin / grain, divide_up(items.end, grain)};
}

/// The largest power-of-two grain that gives every rank a leaf, or 1.
Index grain_for_ranks(Index items, int ranks);

/// The number of tokens in a leaf of a sum over a batch's tokens. It is chosen so that each leaf of
/// samples is a whole subtree of these leaves.
constexpr Index token_grain(Index sample_grain, Index positions) {
    Index grain = sample_grain * positions;
    while (grain > 256 && grain % 2 == 0) grain /= 2;
    return grain;
}

/// The samples of a batch that a replica takes. Each takes one subtree of the leaves, so that it
/// has one gradient, and the tree over the replicas finishes the sum.
Range replica_share(Index samples, Index sample_grain, int replicas, int replica);

}  // namespace ganglion
