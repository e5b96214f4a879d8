#include "partition/transfers.hpp"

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

}  // namespace

Terms terms_of(const Layout& layout) {
    Terms terms{.order = layout.order, .terms = {}};
    for (int rank = 0; rank < layout.ranks(); ++rank) {
        if (!layout.boxes[rank].empty()) terms.terms.push_back({rank, layout.boxes[rank], {}});
    }
    return terms;
}

Terms subtree_terms(const Split& items, Index grain, Shape shape, Order order) {
    Terms terms{Terms::Join::tree, order, divide_up(items.total(), grain), {}};
    for (int rank = 0; rank < items.ranks(); ++rank) {
        for (const Range node : subtrees(leaves_of(items.of(rank), grain), terms.leaves))
            terms.terms.push_back({rank, {whole(shape)}, node});
    }
    return terms;
}

TransferPlan plan_transfers(const Terms& from, const Layout& to, int rank) {
    TransferPlan plan;
    std::vector<std::size_t> own_terms;
    for (std::size_t term = 0; term < from.terms.size(); ++term) {
        if (from.terms[term].rank == rank) own_terms.push_back(term);
    }
    // Each rank starts with its successor, so that they do not all send to rank 0 first.
    for (int distance = 1; distance < to.ranks(); ++distance) {
        const int peer = (rank + distance) % to.ranks();
        for (const Box& wanted : to.boxes[peer]) {
            for (const std::size_t term : own_terms)
                add_overlaps(from, term, wanted, peer, plan.sends);
        }
    }
    for (const Box& wanted : to.boxes[rank]) {
        for (std::size_t term = 0; term < from.terms.size(); ++term) {
            add_overlaps(from, term, wanted, from.terms[term].rank, plan.receives);
        }
    }
    return plan;
}

}  // namespace ganglion
