#include "partition/pairings.hpp"

#include <bit>

namespace ganglion {

int Pairing::source(int rank) const {
    return static_cast<int>(other.begin + (rank - own.begin) % other.size());
}

std::vector<int> Pairing::targets(int rank) const {
    std::vector<int> peers;
    for (Index peer = other.begin + rank - own.begin; peer < other.end; peer += own.size())
        peers.push_back(static_cast<int>(peer));
    return peers;
}

std::vector<Pairing> pairings(int ranks, int rank) {
    std::vector<Pairing> list;
    for (Range group{0, ranks}; group.size() > 1 && rank < ranks; group = list.back().own) {
        const Range left{group.begin, group.end - group.size() / 2};
        const Range right{left.end, group.end};
        list.push_back(left.contains(rank) ? Pairing{left, right} : Pairing{right, left});
    }
    std::reverse(list.begin(), list.end());
    return list;
}

int pairing_ranks(std::span<const Index> starts) {
    const std::size_t ranks = starts.size() - 1;
    return static_cast<int>(starts[std::bit_floor(ranks)] == starts.back() ? std::bit_floor(ranks)
                                                                           : ranks);
}

}  // namespace ganglion
