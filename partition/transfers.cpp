#include "partition/transfers.hpp"

#include <tuple>

#include "partition/tree.hpp"

namespace ganglion {
namespace {

void add_overlaps(const Terms& from, std::size_t term, const Box& wanted, int peer,
                  std::vector<Transfer>& transfers) {
    for (const Box& held : from.terms[term].boxes) {
        const Box box = intersect(held, wanted);
        if (!box.empty()) transfers.push_back({peer, term, box});
    }
}

/// Puts the terms of a tree that cover the same box next to each other, from `first` on.
void group_by_box(const Terms& from, std::vector<Transfer>& transfers, std::size_t first) {
    if (from.join != Terms::Join::tree) return;
    const auto corner = [](const Transfer& transfer) {
        return std::tuple(transfer.box.channels.begin, transfer.box.rows.begin,
                          transfer.box.columns.begin);
    };
    std::stable_sort(transfers.begin() + static_cast<std::ptrdiff_t>(first), transfers.end(),
                     [&](const Transfer& a, const Transfer& b) { return corner(a) < corner(b); });
}

Range& slowest(Box& box, Order order) {
    if (order == Order::channels_last) return box.rows;
    return box.channels.size() > 1 ? box.channels : box.rows.size() > 1 ? box.rows : box.columns;
}

ExchangeRoute make_route(const Terms& from, const Layout& to, bool is_sum) {
    ExchangeRoute route{from, to, is_sum};
    for (int rank = 0; rank < to.ranks(); ++rank) {
        const bool idle = to.boxes[rank].empty() && from.of(rank).empty();
        route.moves_nothing &= idle || route.in_place(rank);
    }
    return route;
}

}  // namespace

ExchangeRoute ExchangeRoute::copy(const Layout& from, const Layout& to) {
    return make_route(terms_of(from), to, false);
}

ExchangeRoute ExchangeRoute::sum(const Terms& from, const Layout& to) {
    return make_route(from, to, true);
}

bool ExchangeRoute::in_place(int rank) const {
    const std::span<const Term> own = from.of(rank);
    return (from.join == Terms::Join::copy || from.terms.size() == 1) && own.size() == 1 &&
           from.order == to.order && own[0].boxes == to.boxes[rank];
}

std::span<const Term> Terms::of(int rank) const {
    const auto from = [&](int least) {
        return std::partition_point(terms.begin(), terms.end(),
                                    [=](const Term& term) { return term.rank < least; });
    };
    return {from(rank), from(rank + 1)};
}

std::vector<Range> Terms::subtrees() const {
    std::vector<Range> nodes;
    for (const Term& term : terms) {
        if (term.boxes == terms[0].boxes) nodes.push_back(term.node);
    }
    return nodes;
}

Waves::Waves(const Terms& from, const Layout& to) {
    if (from.join != Terms::Join::tree || to.ranks() == 1) return;
    const Index subtrees = std::ssize(from.subtrees());
    for (const Boxes& boxes : to.boxes) {
        features_ = std::max(features_, size_of(boxes) * subtrees);
        for (Box box : boxes) most_ = std::max(most_, slowest(box, from.order).size());
    }
}

Box wave_of(Box box, Order order, Index waves, Index wave) {
    if (waves == 1) return box;
    Range& cut = slowest(box, order);
    cut = even_part(cut.size(), waves, wave).shifted(cut.begin);
    return box;
}

Terms terms_of(const Layout& layout) {
    Terms terms{.order = layout.order, .terms = {}};
    for (int rank = 0; rank < layout.ranks(); ++rank) {
        if (!layout.boxes[rank].empty()) terms.terms.push_back({rank, layout.boxes[rank], {}});
    }
    return terms;
}

Terms subtree_terms(std::span<const SumPart> parts, Index count, Index grain, Shape shape,
                    Order order) {
    Terms terms{Terms::Join::copy, order, divide_up(count, grain), {}};
    for (int rank = 0; rank < std::ssize(parts); ++rank) {
        for (const Range node : subtrees(leaves_of(parts[rank].summed, grain), terms.leaves)) {
            terms.terms.push_back({rank, boxes_of(parts[rank].features, shape), node});
            if (node.size() < terms.leaves) terms.join = Terms::Join::tree;
        }
    }
    return terms;
}

TransferPlan plan_transfers(const Terms& from, const Layout& to, int rank) {
    TransferPlan plan;
    const std::span<const Term> own = from.of(rank);
    // Each rank starts with its successor, so that they do not all send to rank 0 first.
    for (int distance = 1; distance < to.ranks(); ++distance) {
        const int peer = (rank + distance) % to.ranks();
        for (const Box& wanted : to.boxes[peer]) {
            const std::size_t first = plan.sends.size();
            for (const Term& term : own)
                add_overlaps(from, &term - from.terms.data(), wanted, peer, plan.sends);
            group_by_box(from, plan.sends, first);
        }
    }
    for (const Box& wanted : to.boxes[rank]) {
        const std::size_t first = plan.receives.size();
        for (std::size_t term = 0; term < from.terms.size(); ++term)
            add_overlaps(from, term, wanted, from.terms[term].rank, plan.receives);
        group_by_box(from, plan.receives, first);
    }
    return plan;
}

}  // namespace ganglion
