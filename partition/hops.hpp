#pragma once

// Routes on which a sum, or its result, passes through other ranks.

#include <vector>

#include "partition/transfers.hpp"

namespace ganglion {

/// A rank has buffers for about this much of a sum at a time.
constexpr Index chunk_bytes = Index{16} << 20;

/// MPI counts in `int`, so longer messages go in pieces.
constexpr Index message_bytes = Index{1} << 30;

/// Two ranks trade parts of an array.
struct Hop {
    int peer = 0;
    Range send;
    Range receive;
    int round = 0;  ///< hops of one round touch different parts, and may overlap in time
};

/// Recursive halving among a power of two of ranks, nearest partner first. Each adds what it
/// receives, which is the tree over the ranks, and is left with a slice. Backwards, the same hops
/// give every rank every slice. The largest messages go the shortest way.
struct Butterfly {
    int ranks = 0;
    Index items = 0;

    /// In floats, of which an item has `width`. None is much longer than `chunk`.
    std::vector<Hop> hops(int rank, Index width, Index chunk) const;
    Range slice(int rank) const;
};

/// For any number of ranks: each sends every other its even share of `items`, and adds its own.
std::vector<Hop> scatter_hops(Range items, int ranks, int rank);

/// Joins the layout that one layer writes to the one that another reads. Going forward it only
/// copies: an all-gather, a ghost exchange and a flattening are all cases of it. Going backward it
/// is the adjoint, and adds the gradients of each value's copies.
struct Edge {
    /// Used where at least 8 ranks each hold one equal subtree of a dense layer. The two routes
    /// then carry only each rank's slice, and the butterfly does the rest.
    Butterfly butterfly;
    ExchangeRoute forward;
    ExchangeRoute backward;

    Edge() = default;
    Edge(const Layout& written, const Layout& read, const Terms& gradient);
};

/// In a reduction, two neighbouring groups of ranks join what they have. The left is as large, or
/// one larger.
struct Pairing {
    Range own;
    Range other;

    bool on_left() const { return own.begin < other.begin; }
    /// These two are for a result that every rank gets.
    int source(int rank) const;
    std::vector<int> targets(int rank) const;
};

/// From pairs of ranks up to the two halves of all. A rank past them has none.
std::vector<Pairing> pairings(int ranks, int rank);

/// How many ranks pair up, where all get the result. If those past a power of two hold nothing,
/// they stay out, so that the halves of the ranks are the halves of the tree. Each is then sent the
/// result by the rank that is that many before it.
int pairing_ranks(std::span<const Index> starts);

/// The samples of a batch that a replica takes. Each takes one subtree of the leaves, so that it
/// has one gradient, and the tree over the replicas finishes the sum.
Range replica_share(Index samples, Index sample_grain, int replicas, int replica);

}  // namespace ganglion
