#include "partition/hops.hpp"

#include <bit>

namespace ganglion {
namespace {

Range part_of(Range all, Index parts, Index part) {
    return even_part(all.size(), parts, part).shifted(all.begin);
}

bool is_power_of_two(Index count) { return std::has_single_bit(static_cast<std::uint64_t>(count)); }

bool suits_butterfly(const Terms& gradient) {
    const std::vector<Term>& terms = gradient.terms;
    // Below 8 ranks, one round of direct messages is no more than the butterfly's rounds.
    if (gradient.join != Terms::Join::tree || gradient.order != Order::samples_last ||
        terms.size() < 8 || !is_power_of_two(std::ssize(terms)))
        return false;
    for (int rank = 0; rank < std::ssize(terms); ++rank) {
        if (terms[rank].rank != rank || terms[rank].node.begin != rank * terms[0].node.size())
            return false;
    }
    return true;
}

}  // namespace

std::vector<Hop> Butterfly::hops(int rank, Index width, Index chunk) const {
    std::vector<Hop> list;
    Range held{0, items};
    for (int round = 0; rank < ranks && 1 << round < ranks; ++round) {
        const int side = rank >> round & 1;
        const auto floats = [&](int half) {
            const Range part = part_of(held, 2, half);
            return Range{part.begin * width, part.end * width};
        };
        const Index pieces = divide_up(floats(1).size(), chunk);
        for (Index piece = 0; piece < pieces; ++piece) {
            list.push_back({rank ^ 1 << round, part_of(floats(1 - side), pieces, piece),
                            part_of(floats(side), pieces, piece), round});
        }
        held = part_of(held, 2, side);
    }
    return list;
}

Range Butterfly::slice(int rank) const {
    Range held{0, rank < ranks ? items : 0};
    for (int round = 0; 1 << round < ranks; ++round) held = part_of(held, 2, rank >> round & 1);
    return held;
}

std::vector<Hop> scatter_hops(Range items, int ranks, int rank) {
    std::vector<Hop> list;
    for (int distance = 1; distance < ranks; ++distance) {
        const int peer = (rank + distance) % ranks;
        list.push_back({peer, part_of(items, ranks, peer), part_of(items, ranks, rank)});
    }
    return list;
}

Edge::Edge(const Layout& written, const Layout& read, const Terms& gradient) {
    if (!suits_butterfly(gradient)) {
        forward = ExchangeRoute::copy(written, read);
        backward = ExchangeRoute::sum(gradient, written);
        return;
    }
    butterfly = {static_cast<int>(gradient.terms.size()), read.shape.size()};
    Layout slices{read.shape, read.order, {}};
    for (int rank = 0; rank < read.ranks(); ++rank)
        slices.boxes.push_back(boxes_of(butterfly.slice(rank), read.shape));
    forward = ExchangeRoute::copy(written, slices);
    backward = ExchangeRoute::sum(terms_of(slices), written);
    // Even a slice that stays on its rank has to be copied into the whole tensor, or out of it.
    forward.moves_nothing = backward.moves_nothing = false;
}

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

Range replica_share(Index samples, Index sample_grain, int replicas, int replica) {
    const auto leaves =
        static_cast<std::uint64_t>(divide_up(divide_up(samples, sample_grain), replicas));
    const Index each = static_cast<Index>(std::bit_ceil(leaves)) * sample_grain;
    return intersect(Range{0, each}.shifted(replica * each), {0, samples});
}

}  // namespace ganglion
