#pragma once

// Routes on which a sum, or its result, passes through other ranks.

#include <vector>

#include "partition/transfers.hpp"

namespace ganglion {

/// A rank buffers about this many bytes of a sum at a time.
constexpr Index chunk_bytes = Index{16} << 20;

/// MPI counts in `int`, so longer messages go in pieces.
constexpr Index message_bytes = Index{1} << 30;

/// One step in which two ranks trade parts of an array.
struct Hop {
    int peer = 0;
    Range send;
    Range receive;
    int round = 0;  ///< hops of one round touch different parts, and may overlap in time
};

/// Recursive halving among a power-of-two number of ranks, nearest partner first. Each rank adds
/// what it receives, which follows the tree's order, and ends with one slice of the sum. Run in
/// reverse, the same hops are an all-gather. The largest messages go to the nearest ranks.
struct Butterfly {
    int ranks = 0;
    Index items = 0;

    /// A rank's hops, with ranges in floats (`width` per item). No range is much longer than
    /// `chunk`.
    std::vector<Hop> hops(int rank, Index width, Index chunk) const;
    Range slice(int rank) const;
};

/// A reduce-scatter for any number of ranks. Each rank is sent every other rank's values for its
/// own even share of `items`, and adds them.
std::vector<Hop> scatter_hops(Range items, int ranks, int rank);

/// Connects the layout that one layer writes to the one that another reads. The forward route only
/// copies: an all-gather, a ghost exchange and a flattening are all cases of it. The backward route
/// is its adjoint, and adds the gradients of each value's copies.
struct Edge {
    /// Used where at least 8 ranks each hold one equal subtree of a dense layer. The two routes
    /// then carry only each rank's slice, and the butterfly does the rest.
    Butterfly butterfly;
    ExchangeRoute forward;
    ExchangeRoute backward;

    Edge() = default;
    Edge(const Layout& written, const Layout& read, const Terms& gradient);
};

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

/// How many ranks pair up in an all-reduce. If the ranks beyond a power of two hold nothing, they
/// stay out, so that halving the ranks also halves the tree. Each such rank r then gets the result
/// from rank r - pairing_ranks().
int pairing_ranks(std::span<const Index> starts);

/// The samples of a batch that a replica takes. Each takes one subtree of the leaves, so that it
/// has one gradient, and the tree over the replicas finishes the sum.
Range replica_share(Index samples, Index sample_grain, int replicas, int replica);

}  // namespace ganglion
