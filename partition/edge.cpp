#include "partition/edge.hpp"

#include <map>

namespace ganglion {
namespace {

/// Below this many ranks, one round of direct messages costs no more than a butterfly's rounds.
constexpr std::size_t fewest_in_a_butterfly = 8;

std::vector<SumGroup> groups_of(const Terms& terms, Shape shape) {
    if (terms.join != Terms::Join::tree) return {};
    std::vector<SumGroup> groups;
    std::map<Index, std::size_t> by_first_feature;
    for (const Term& term : terms.terms) {
        const Range features = features_of(term.boxes, shape);
        const auto [entry, is_new] = by_first_feature.try_emplace(features.begin, groups.size());
        if (is_new) groups.push_back({features, {}});
        std::vector<int>& ranks = groups[entry->second].ranks;
        if (ranks.empty() || ranks.back() != term.rank) ranks.push_back(term.rank);
    }
    return groups;
}

}  // namespace

Edge::Edge(const Layout& owned, const Layout& read, const Terms& terms) {
    std::vector<SumGroup> groups = groups_of(terms, owned.shape);
    if (groups.empty() || groups[0].ranks.size() < fewest_in_a_butterfly) {
        copies = ExchangeRoute::copy(owned, read);
        sums = ExchangeRoute::sum(terms, owned);
        return;
    }
    groups_ = std::move(groups);
    Split leaves{{0}};
    for (const int rank : groups_[0].ranks) leaves.starts.push_back(terms.of(rank).back().node.end);
    butterfly = Butterfly(std::move(leaves));

    group_numbers_.assign(owned.ranks(), -1);
    Layout slices{owned.shape, Order::samples_last, std::vector<Boxes>(owned.ranks())};
    for (int number = 0; number < std::ssize(groups_); ++number) {
        const auto& [features, ranks] = groups_[number];
        for (int member = 0; member < std::ssize(ranks); ++member) {
            group_numbers_[ranks[member]] = number;
            slices.boxes[ranks[member]] = boxes_of(
                butterfly.slice(member, features.size()).shifted(features.begin), owned.shape);
        }
    }
    copies = ExchangeRoute::copy(owned, slices);
    sums = ExchangeRoute::sum(terms_of(slices), owned);
    // Even a slice that stays on its rank has to be copied into the whole tensor.
    copies.moves_nothing = false;
}

}  // namespace ganglion
