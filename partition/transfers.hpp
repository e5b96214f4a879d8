#pragma once

// The messages that carry values from the ranks that have them to the ranks that need them.

#include <vector>

#include "partition/layout.hpp"

namespace ganglion {

/// A rank buffers about this many bytes of a sum at a time.
constexpr Index chunk_bytes = Index{16} << 20;

/// MPI counts in `int`, so longer messages go in pieces.
constexpr Index message_bytes = Index{1} << 30;

/// One rank's contribution to a tensor: a partial sum, or a part that is only copied.
struct Term {
    int rank = 0;
    Boxes boxes;
    Range node;  ///< the leaves that it sums, or its ghost block
};

/// All contributions to a tensor, and how they are joined. They are ordered by rank and by node.
struct Terms {
    enum class Join {
        copy,  ///< no two terms overlap
        /// Each term is a subtree of a sum of `leaves` leaves, over one range of features. Two
        /// terms have the same range or do not overlap, and every range has the same subtrees.
        tree,
        chain  ///< terms that overlap are added in order
    };

    Join join = Join::copy;
    Order order = Order::samples_last;
    Index leaves = 0;
    std::vector<Term> terms;

    std::span<const Term> of(int rank) const;
    /// For Join::tree, the subtrees into which each feature's sum is cut.
    std::vector<Range> subtrees() const;
};

/// Makes a term of each rank's boxes. The boxes must not overlap.
Terms terms_of(const Layout& layout);

/// What a rank adds to a sum: for each of `features`, the terms numbered `summed`.
struct SumPart {
    Range features;
    Range summed;
};

/// Makes a term for each subtree of each rank's part. A leaf has `grain` of the `count` terms.
Terms subtree_terms(std::span<const SumPart> parts, Index count, Index grain, Shape shape,
                    Order order);

/// What one exchange moves: the terms of a tensor, to the ranks that hold it in `to`.
struct ExchangeRoute {
    Terms from;
    Layout to;
    /// A copy goes from terms that do not overlap, into boxes that may. A sum goes the other way,
    /// and adds the terms where they overlap.
    bool is_sum = false;
    bool moves_nothing = true;  ///< true if every rank already holds exactly what it needs

    static ExchangeRoute copy(const Layout& from, const Layout& to);
    static ExchangeRoute sum(const Terms& from, const Layout& to);

    /// Whether a rank's one term is already its result, so that one tensor can serve as both.
    bool in_place(int rank) const;
};

/// Part of a term, on its way to or from `peer`.
struct Transfer {
    int peer = 0;
    std::size_t term = 0;
    Box box;
};

/// One rank's part of an exchange. Two ranks list the transfers between them in the same order.
struct TransferPlan {
    std::vector<Transfer> sends;     ///< to other ranks
    std::vector<Transfer> receives;  ///< includes local ones; those of one box are consecutive
};

TransferPlan plan_transfers(const Terms& from, const Layout& to, int rank);

/// All terms of a tree sum wait in buffers until they are added. To limit that memory, a large sum
/// is sent in rounds called waves, each of which carries a piece of every transfer.
class Waves {
public:
    Waves(const Terms& from, const Layout& to);

    /// How many waves are needed so that no rank receives much more than `chunk` floats in one.
    /// Every rank gets the same answer.
    Index count(Index samples, Index chunk) const {
        return std::clamp<Index>(divide_up(features_ * samples, chunk), 1, most_);
    }

private:
    Index features_ = 0;
    Index most_ = 1;
};

/// The piece of a box that one wave carries. The box is cut along its slowest dimension in memory,
/// so that a piece has no more gaps than the box.
Box wave_of(Box box, Order order, Index waves, Index wave);

}  // namespace ganglion
