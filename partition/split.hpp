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

/// Splits whole leaves of `grain` items, at the coarsest power-of-two alignment whose heaviest rank
/// is within 4% of the best possible. Aligned ranks hold fewer subtrees, and so send less.
Split split_leaves(Index items, Index grain, int ranks);

/// The leaves, of `grain` items each, that hold these items.
inline Range leaves_of(Range items, Index grain) {
    return items.empty() ? Range{} : Range{items.begin / grain, divide_up(items.end, grain)};
}

/// The largest power-of-two grain that gives every rank a leaf, or 1.
Index grain_for_ranks(Index items, int ranks);

/// The leaf of a sum over the tokens of a batch. A leaf of samples is a subtree of these leaves.
constexpr Index token_grain(Index sample_grain, Index positions) {
    Index grain = sample_grain * positions;
    while (grain > 256 && grain % 2 == 0) grain /= 2;
    return grain;
}

/// The samples of a batch that a replica takes. Each takes one subtree of the leaves, so that it
/// has one gradient, and the tree over the replicas finishes the sum.
Range replica_share(Index samples, Index sample_grain, int replicas, int replica);

}  // namespace ganglion
