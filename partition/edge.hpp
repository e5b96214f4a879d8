#pragma once

#include <vector>

#include "partition/butterfly.hpp"
#include "partition/transfers.hpp"

namespace ganglion {

/// Ranks that each hold subtrees of a sum over the same features.
struct SumGroup {
    Range features;
    std::vector<int> ranks;  ///< in the order of their leaves
};

/// Connects a distribution in which each value has one owner to one in which several ranks may read
/// it. `copies` takes the values to their readers: an all-gather, a ghost exchange and a flattening
/// are all cases of it. `sums` is its adjoint, and adds the readers' terms on the owners.
class Edge {
public:
    Edge() = default;
    Edge(const Layout& owned, const Layout& read, const Terms& terms);

    ExchangeRoute copies;
    ExchangeRoute sums;
    /// Used if many ranks read the same values. The two routes then carry only one slice to or from
    /// each of those ranks, and the butterfly does the rest, within each group.
    Butterfly butterfly;

    /// The group in whose butterfly a rank takes part, or null.
    const SumGroup* group_of(int rank) const {
        return group_numbers_.empty() || group_numbers_[rank] < 0 ? nullptr
                                                                  : &groups_[group_numbers_[rank]];
    }

private:
    std::vector<SumGroup> groups_;
    std::vector<int> group_numbers_;  ///< each rank's index in `groups_`, or -1 if it is in none
};

}  // namespace ganglion
