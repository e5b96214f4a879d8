#include <bit>
#include <cstring>

#include <fmt/format.h>
#include <ganglion/error.hpp>
#include <ganglion/float_mode.hpp>
#include <ganglion/reduction_tree.hpp>

#include "partition/pairings.hpp"
#include "partition/split.hpp"
#include "partition/tree.hpp"

namespace ganglion {
namespace {

struct Round : Pairing {
    Index own_nodes;
    Index other_nodes;
    MergePlan merging;  ///< merges the left group's nodes followed by the right's
};

/// The one rank of a group that takes part when a single root gets the result.
int delegate(Range group, int root) {
    return group.contains(root) ? root : static_cast<int>(group.begin);
}

/// Whether a rank hands its nodes to the other group in this round, and takes no further part.
bool hands_over(const Round& round, int root) {
    return root != all_ranks &&
           (round.other.contains(root) || (!round.own.contains(root) && !round.on_left()));
}

}  // namespace

struct ReductionTree::Plan {
    std::vector<Range> own_nodes;
    std::vector<Round> rounds;           ///< from pairs of ranks up to the two halves of all
    int pairing = 0;                     ///< the ranks that take part where all get the result
    std::vector<Round> shared_rounds{};  ///< among those
    Index most_nodes = 0;
};

ReductionTree::ReductionTree(const Communicator& ranks, Index count, Index grain)
    : ranks_(ranks), grain_(grain), starts_{0}, messages_(ranks) {
    const auto refuse = [](const std::string& cause) {
        throw on_all_ranks(InputError("reduction: " + cause));
    };
    for (const auto& [its_count, its_grain] : ranks.all_gather(std::array{count, grain})) {
        if (its_grain != grain || grain < 1)
            refuse("the grain must be at least 1, and the same on every rank");
        if (its_count < 0) refuse("a count is negative");
        if (its_count > 0 && starts_.back() % grain != 0) {
            refuse(fmt::format("rank {} starts at element {}, inside a leaf of {}",
                               starts_.size() - 1, starts_.back(), grain));
        }
        starts_.push_back(starts_.back() + its_count);
    }
    if (size() == 0) refuse("no rank has an element");

    const Index leaves = divide_up(size(), grain);
    const auto nodes_of = [&](Range group) {
        return subtrees(leaves_of({starts_[group.begin], starts_[group.end]}, grain), leaves);
    };
    Plan plan{nodes_of({ranks.rank(), ranks.rank() + 1}), {}};
    plan.most_nodes =
        std::ssize(plan.own_nodes) + static_cast<Index>(std::bit_width<std::uint64_t>(leaves));
    const auto rounds_among = [&](int members) {
        std::vector<Round> rounds;
        for (const Pairing& pairing : pairings(members, ranks.rank())) {
            const std::vector<Range> own = nodes_of(pairing.own);
            std::vector<Range> nodes = nodes_of(pairing.other);
            nodes.insert(pairing.on_left() ? nodes.begin() : nodes.end(), own.begin(), own.end());
            rounds.push_back({pairing, std::ssize(own), std::ssize(nodes) - std::ssize(own),
                              plan_merges(nodes, leaves)});
            plan.most_nodes = std::max(plan.most_nodes, std::ssize(nodes));
        }
        return rounds;
    };
    plan.rounds = rounds_among(ranks.size());
    plan.pairing = pairing_ranks(starts_);
    plan.shared_rounds = rounds_among(plan.pairing);
    plan_ = std::make_shared<const Plan>(std::move(plan));
}

void ReductionTree::reduce_locally(Index node_bytes, const Fold& fold, const Join& join) {
    std::byte* stack = nodes_.data();
    for (const Range node : plan_->own_nodes) {
        const auto make_leaf = [&](Index leaf, Index place) {
            const Index first = (node.begin + leaf) * grain_;
            fold({first, std::min(first + grain_, size())}, stack + place * node_bytes);
        };
        walk_tree(node.size(), make_leaf, [&](Index place) {
            join(stack + place * node_bytes, stack + (place + 1) * node_bytes);
        });
        stack += node_bytes;
    }
}

const std::byte* ReductionTree::run(Index node_bytes, const Fold& fold, const Join& join,
                                    int root) {
    const StandardFloatMode mode;
    if (node_bytes == 0) return nodes_.data();
    nodes_.resize(std::max<std::size_t>(nodes_.size(), plan_->most_nodes * node_bytes));
    reduce_locally(node_bytes, fold, join);
    join_ranks(node_bytes, join, root);
    return nodes_.data();
}

std::byte* ReductionTree::run_subtrees(Index node_bytes, const Fold& subtree, const Join& join) {
    const StandardFloatMode mode;
    nodes_.resize(std::max<std::size_t>(nodes_.size(), plan_->most_nodes * node_bytes));
    for (std::size_t i = 0; i < plan_->own_nodes.size(); ++i)
        subtree(plan_->own_nodes[i], nodes_.data() + i * node_bytes);
    join_ranks(node_bytes, join, all_ranks);
    return nodes_.data();
}

std::span<float> ReductionTree::sum_subtrees(
    Index width, const std::function<void(Range, std::span<float>)>& subtree) {
    return reduce_subtrees<float>(width, std::cref(subtree), std::plus<>());
}

void ReductionTree::join_ranks(Index node_bytes, const Join& join, int root) {
    const auto bytes = [&](Index nodes) { return static_cast<std::size_t>(nodes * node_bytes); };
    const int rank = ranks_.rank();
    for (const Round& round : root == all_ranks ? plan_->shared_rounds : plan_->rounds) {
        const std::span own(nodes_.data(), bytes(round.own_nodes));
        int source = round.source(rank);
        if (root == all_ranks) {
            for (const int peer : round.targets(rank)) messages_.send(peer, own);
        } else {
            source = delegate(round.other, root);
            if (hands_over(round, root)) {
                messages_.send(source, own);
                messages_.wait();
                break;
            }
        }
        arriving_.resize(bytes(round.other_nodes));
        messages_.receive(source, arriving_);
        messages_.wait();

        const auto node = [&](std::size_t index) { return nodes_.data() + index * node_bytes; };
        if (!round.on_left()) std::memmove(node(round.other_nodes), own.data(), own.size());
        std::copy(arriving_.begin(), arriving_.end(), node(round.on_left() ? round.own_nodes : 0));
        for (const Merge merge : round.merging.merges) join(node(merge.left), node(merge.right));
        for (std::size_t i = 1; i < round.merging.remaining.size(); ++i) {
            std::memmove(node(i), node(round.merging.remaining[i]), node_bytes);
        }
    }
    if (root != all_ranks) return;
    const std::span result(nodes_.data(), bytes(1));
    if (rank >= plan_->pairing) messages_.receive(rank - plan_->pairing, result);
    if (rank + plan_->pairing < ranks_.size()) messages_.send(rank + plan_->pairing, result);
    messages_.wait();
}

void ReductionTree::run_backward(Index node_bytes, std::span<const std::byte> seeds,
                                 const Fold& unfold, const Part& unjoin, int root) {
    const StandardFloatMode mode;
    if (node_bytes == 0) return;
    nodes_.resize(std::max<std::size_t>(nodes_.size(), plan_->most_nodes * node_bytes));
    std::copy(seeds.begin(), seeds.end(), nodes_.begin());
    part_ranks(node_bytes, unjoin, root);
    for (std::size_t i = plan_->own_nodes.size(); i-- > 0;)
        part_subtree(plan_->own_nodes[i], &nodes_[i * node_bytes], node_bytes, unfold, unjoin);
}

/// The reverse of join_ranks().
void ReductionTree::part_ranks(Index node_bytes, const Part& unjoin, int root) {
    const auto nodes = [&](Index first, Index count) {
        return std::span(nodes_).subspan(first * node_bytes, count * node_bytes);
    };
    const auto node = [&](std::size_t index) { return nodes_.data() + index * node_bytes; };
    const std::vector<Round>& rounds = root == all_ranks ? plan_->shared_rounds : plan_->rounds;
    const auto last = std::find_if(rounds.begin(), rounds.end(),
                                   [&](const Round& round) { return hands_over(round, root); });
    if (last != rounds.end()) {
        messages_.receive(delegate(last->other, root), nodes(0, last->own_nodes));
        messages_.wait();
    }
    for (auto round = std::make_reverse_iterator(last); round != rounds.rend(); ++round) {
        const auto& [merges, remaining] = round->merging;
        for (std::size_t i = remaining.size(); i-- > 1;)
            std::memmove(node(remaining[i]), node(i), node_bytes);
        for (auto merge = merges.rbegin(); merge != merges.rend(); ++merge)
            unjoin(node(merge->left), node(merge->right));
        if (root != all_ranks) {
            messages_.send(delegate(round->other, root),
                           nodes(round->on_left() ? round->own_nodes : 0, round->other_nodes));
            messages_.wait();
        }
        if (!round->on_left())
            std::memmove(node(0), node(round->other_nodes), round->own_nodes * node_bytes);
    }
}

/// The nodes after `node` serve as the stack.
void ReductionTree::part_subtree(Range leaves, std::byte* node, Index node_bytes,
                                 const Fold& unfold, const Part& unjoin) {
    if (leaves.size() == 1)
        return unfold({leaves.begin * grain_, std::min(leaves.end * grain_, size())}, node);
    const auto [left, right] = halves(leaves);
    unjoin(node, node + node_bytes);
    part_subtree(right, node + node_bytes, node_bytes, unfold, unjoin);
    part_subtree(left, node, node_bytes, unfold, unjoin);
}

void ReductionTree::gather(std::span<const std::byte> own, std::span<std::byte> all, int root) {
    for (int peer = 0; peer < ranks_.size(); ++peer) {
        messages_.receive(peer, part_of(all, peer));
        if (root == all_ranks || root == peer) messages_.send(peer, own);
    }
    messages_.wait();
}

void ReductionTree::scatter(std::span<const std::byte> all, std::span<std::byte> own, int root) {
    if (root == all_ranks) {
        std::copy_n(part_of(all, ranks_.rank()).begin(), own.size(), own.begin());
        return;
    }
    messages_.receive(root, own);
    for (int peer = 0; peer < ranks_.size(); ++peer) messages_.send(peer, part_of(all, peer));
    messages_.wait();
}

void ReductionTree::broadcast(std::span<std::byte> bytes, int root) {
    for (auto round = plan_->rounds.rbegin(); round != plan_->rounds.rend(); ++round) {
        if (ranks_.rank() != delegate(round->own, root)) continue;
        const bool has =
            round->own.contains(root) || (!round->other.contains(root) && round->on_left());
        if (has) {
            messages_.send(delegate(round->other, root), bytes);
        } else {
            messages_.receive(delegate(round->other, root), bytes);
        }
        messages_.wait();
    }
}

}  // namespace ganglion
