#include "partition/split.hpp"

#include <bit>

namespace ganglion {

int Split::owner(Index item) const {
    return static_cast<int>(std::upper_bound(starts.begin(), starts.end(), item) - starts.begin()) -
           1;
}

int Split::busy_ranks() const {
    int busy = 0;
    for (int rank = 0; rank < ranks(); ++rank) busy += of(rank).empty() ? 0 : 1;
    return busy;
}

Index Split::heaviest() const {
    Index most = 0;
    for (int rank = 0; rank < ranks(); ++rank) most = std::max(most, of(rank).size());
    return most;
}

Split split_evenly(Index items, int ranks, Index unit) {
    const Index units = divide_up(items, unit);
    Split split;
    for (Index rank = 0; rank <= ranks; ++rank) {
        const Index before = rank * (units / ranks) + std::min(rank, units % ranks);
        split.starts.push_back(std::min(before * unit, items));
    }
    return split;
}

Split split_leaves(Index items, Index grain, int ranks) {
    Split chosen = split_evenly(items, ranks, grain);
    const Index best = chosen.heaviest();
    for (Index unit = 2 * grain; unit <= 2 * best; unit *= 2) {
        Split coarser = split_evenly(items, ranks, unit);
        if (100 * coarser.heaviest() <= 104 * best) chosen = std::move(coarser);
    }
    return chosen;
}

Index grain_for_ranks(Index items, int ranks) {
    Index grain = 1;
    while (divide_up(items, 2 * grain) >= ranks && 2 * grain <= items) grain *= 2;
    return grain;
}

Range replica_share(Index samples, Index sample_grain, int replicas, int replica) {
    const auto leaves =
        static_cast<std::uint64_t>(divide_up(divide_up(samples, sample_grain), replicas));
    const Index each = static_cast<Index>(std::bit_ceil(leaves)) * sample_grain;
    return intersect(Range{0, each}.shifted(replica * each), {0, samples});
}

}  // namespace ganglion
