#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include <ganglion/communicator.hpp>

namespace ganglion {

/// Pass this as the root to give every rank the result.
constexpr int all_ranks = -1;

/// Reduces a sequence of elements that is spread over ranks, in an order that depends on the
/// elements' global indices alone: leaves of `grain` elements are folded from the left, and the
/// leaves meet in a fixed binary tree. It takes log2(ranks) rounds of messages.
class ReductionTree {
public:
    /// Collective. This rank holds the next `count` elements; any rank may hold none. Each rank's
    /// first element must start a leaf.
    ReductionTree(const Communicator& ranks, Index count, Index grain = 1);

    /// The ranks that take part.
    const Communicator& communicator() const { return ranks_; }
    /// The number of elements on all ranks.
    Index size() const { return starts_.back(); }
    /// The number of elements in a leaf.
    Index grain() const { return grain_; }
    /// The global indices of the elements that `rank` holds.
    Range elements(int rank) const { return {starts_[rank], starts_[rank + 1]}; }
    /// The global indices of this rank's elements.
    Range elements() const { return elements(ranks_.rank()); }

    /// Collective. Does `width` reductions side by side. term(element, column) gives the value at
    /// one of this rank's global indices, and combine(left, right) must be associative. The result
    /// is valid on the root until the next call.
    template <class Value, class Term, class Combine>
    std::span<const Value> reduce(Index width, Term term, Combine combine, int root = all_ranks) {
        static_assert(std::is_trivially_copyable_v<Value> &&
                      alignof(Value) <= alignof(std::max_align_t));
        const auto merge = merger<Value>(width, combine);
        const auto fold = [&](Range leaf, std::byte* bytes) {
            auto* sums = reinterpret_cast<Value*>(bytes);
            for (Index column = 0; column < width; ++column)
                sums[column] = term(leaf.begin, column);
            for (Index element = leaf.begin + 1; element < leaf.end; ++element) {
                for (Index column = 0; column < width; ++column)
                    sums[column] = combine(sums[column], term(element, column));
            }
        };
        const std::byte* result =
            run(width * Index{sizeof(Value)}, std::ref(fold), std::ref(merge), root);
        return {reinterpret_cast<const Value*>(result), static_cast<std::size_t>(width)};
    }

    /// Collective. Like reduce() to all ranks, for a caller that can reduce a whole subtree faster
    /// itself. subtree(leaves, values) must write the `width` results for those leaves.
    template <class Value, class Subtree, class Combine>
    std::span<Value> reduce_subtrees(Index width, Subtree subtree, Combine combine) {
        const auto fold = [&](Range leaves, std::byte* to) {
            subtree(leaves, values_at<Value>(to, width));
        };
        const auto merge = merger<Value>(width, combine);
        return values_at<Value>(
            run_subtrees(width * Index{sizeof(Value)}, std::ref(fold), std::ref(merge)), width);
    }

    /// Collective. Like reduce(), for a caller that wants to see the leaves and the joins.
    /// fold(elements, values) must write a leaf's `width` values, and join(left, right) must leave
    /// the combined values in `left`.
    template <class Value, class FoldLeaf, class JoinNodes>
    std::span<const Value> reduce_leaves(Index width, FoldLeaf fold, JoinNodes join, int root) {
        const auto leaf = [&](Range elements, std::byte* to) {
            fold(elements, values_at<Value>(to, width));
        };
        const auto merge = [&](std::byte* left, const std::byte* right) {
            join(values_at<Value>(left, width), values_at<const Value>(right, width));
        };
        return values_at<const Value>(
            run(width * Index{sizeof(Value)}, std::ref(leaf), std::ref(merge), root), width);
    }

    /// Collective. The backward pass of reduce_leaves(), which starts from the root's `seeds`.
    /// unjoin(left, right) gets the gradient of a join's result in `left`, and must write the
    /// gradient of each operand. unfold(elements, values) gets the gradient of a leaf. If the root
    /// is all_ranks, every rank must give the same seeds, and no message is sent.
    template <class Value, class Unfold, class Unjoin>
    void reverse(Index width, std::span<const Value> seeds, Unfold unfold, Unjoin unjoin,
                 int root) {
        const auto leaf = [&](Range elements, std::byte* from) {
            unfold(elements, values_at<const Value>(from, width));
        };
        const auto part = [&](std::byte* left, std::byte* right) {
            unjoin(values_at<Value>(left, width), values_at<Value>(right, width));
        };
        run_backward(width * Index{sizeof(Value)}, std::as_bytes(seeds), std::ref(leaf),
                     std::ref(part), root);
    }

    /// Collective. Like reduce_subtrees(), with float addition as the operator.
    std::span<float> sum_subtrees(Index width,
                                  const std::function<void(Range, std::span<float>)>& subtree);

    /// Collective. Copies the root's values to every rank, down the same tree of ranks.
    void broadcast(std::span<std::byte> bytes, int root);

    /// Collective. Gathers all elements, which have equal size, on the root. `all` is empty
    /// elsewhere.
    void gather(std::span<const std::byte> own, std::span<std::byte> all, int root);
    /// Collective. The reverse of gather(). If the root is all_ranks, no message is sent.
    void scatter(std::span<const std::byte> all, std::span<std::byte> own, int root);

private:
    using Fold = std::function<void(Range, std::byte*)>;
    using Join = std::function<void(std::byte*, const std::byte*)>;
    using Part = std::function<void(std::byte*, std::byte*)>;
    struct Plan;

    template <class Value, class Byte>
    static std::span<Value> values_at(Byte* bytes, Index width) {
        return {reinterpret_cast<Value*>(bytes), static_cast<std::size_t>(width)};
    }

    template <class Value, class Combine>
    static auto merger(Index width, Combine& combine) {
        return [width, &combine](std::byte* left_bytes, const std::byte* right_bytes) {
            auto* left = reinterpret_cast<Value*>(left_bytes);
            const auto* right = reinterpret_cast<const Value*>(right_bytes);
            for (Index column = 0; column < width; ++column)
                left[column] = combine(left[column], right[column]);
        };
    }

    std::byte* run_subtrees(Index node_bytes, const Fold& subtree, const Join& join);
    const std::byte* run(Index node_bytes, const Fold& fold, const Join& join, int root);
    void join_ranks(Index node_bytes, const Join& join, int root);
    template <class Byte>
    std::span<Byte> part_of(std::span<Byte> all, int rank) const {
        const std::size_t each = all.size() / size();
        return all.subspan(starts_[rank] * each, elements(rank).size() * each);
    }
    void run_backward(Index node_bytes, std::span<const std::byte> seeds, const Fold& unfold,
                      const Part& unjoin, int root);
    void part_ranks(Index node_bytes, const Part& unjoin, int root);
    void part_subtree(Range leaves, std::byte* node, Index node_bytes, const Fold& unfold,
                      const Part& unjoin);
    void reduce_locally(Index node_bytes, const Fold& fold, const Join& join);

    Communicator ranks_;
    Index grain_;
    std::vector<Index> starts_;
    std::shared_ptr<const Plan> plan_;
    Messages messages_;
    std::vector<std::byte> nodes_;
    std::vector<std::byte> arriving_;
};

}  // namespace ganglion
