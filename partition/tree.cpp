#include "partition/tree.hpp"

#include <bit>

namespace ganglion {
namespace {

Index ceiling_power(Index count) { return static_cast<Index>(std::bit_ceil<std::uint64_t>(count)); }

/// A node starts at a multiple of a power of two, and is that long unless the tree ends first.
bool is_node(Range leaves, Index total) {
    const Index span = ceiling_power(leaves.size());
    return leaves.begin % span == 0 && (leaves.size() == span || leaves.end == total);
}

bool are_siblings(Range left, Range right, Index total) {
    const Range both{left.begin, right.end};
    return is_node(both, total) && 2 * left.size() == ceiling_power(both.size());
}

}  // namespace

std::vector<Range> subtrees(Range leaves, Index total) {
    std::vector<Range> nodes;
    for (Index begin = leaves.begin; begin < leaves.end; begin = nodes.back().end) {
        Index span = begin == 0 ? ceiling_power(total) : begin & -begin;
        while (std::min(begin + span, total) > leaves.end) span /= 2;
        nodes.push_back({begin, std::min(begin + span, total)});
    }
    return nodes;
}

MergePlan plan_merges(std::span<const Range> nodes, Index total) {
    MergePlan plan;
    std::vector<Range> stack;
    for (std::size_t node = 0; node < nodes.size(); ++node) {
        Range top = nodes[node];
        std::size_t holder = node;
        while (!stack.empty() && are_siblings(stack.back(), top, total)) {
            plan.merges.push_back({plan.remaining.back(), holder});
            holder = plan.remaining.back();
            top.begin = stack.back().begin;
            plan.remaining.pop_back();
            stack.pop_back();
        }
        stack.push_back(top);
        plan.remaining.push_back(holder);
    }
    return plan;
}

}  // namespace ganglion
