#pragma once

// The one task that computes all products of dense layers and convolutions in bfloat16.

#include <vector>

#include "backend/bfloat16.hpp"

namespace ganglion {

/// Up to four nested loops, the innermost first, which give each of their turns an offset.
struct Nest {
    struct Loop {
        Index count;
        Index stride;
    };

    std::vector<Loop> loops;

    Nest() = default;
    /// Leaves out the loops that have one turn, and joins those that continue each other.
    Nest(std::initializer_list<Loop> given) {
        for (const Loop loop : given) {
            if (loop.count == 1) continue;
            if (!loops.empty() && loops.back().count * loops.back().stride == loop.stride) {
                loops.back().count *= loop.count;
            } else {
                loops.push_back(loop);
            }
        }
    }

    Index count() const {
        Index turns = 1;
        for (const Loop loop : loops) turns *= loop.count;
        return turns;
    }
    Index offset(Index turn) const {
        Index sum = 0;
        for (const auto [count, stride] : loops) {
            sum += turn % count * stride;
            turn /= count;
        }
        return sum;
    }
    std::vector<Index> offsets() const {
        std::vector<Index> all(count());
        for (Index turn = 0; turn < std::ssize(all); ++turn) all[turn] = offset(turn);
        return all;
    }
    /// Whether the first turns lie side by side in memory.
    bool is_adjacent() const { return !loops.empty() && loops[0].stride == 1; }
};

/// One side of a product. Its lines are the result's rows for the left factor, and its columns for
/// the right one. A value lies at the sum of `first` and the offsets of its batch, line, leaf and
/// term.
struct ProductFactor {
    static constexpr Widening widening = Widening::never;

    In data{};
    Nest lines{};
    Nest terms{};  ///< of one leaf
    Index leaf_stride = 0;
    Nest batches{};
    Index first = 0;
    Precision precision = Precision::float32;

    StoredIn values() const { return {data, precision}; }
};

/// Where a product's results go. The columns of a row lie side by side.
struct ProductResult {
    static constexpr Widening widening = Widening::never;

    Out data{};
    Nest rows{};
    Nest batches{};
    Index first = 0;
    Precision precision = Precision::float32;

    StoredOut values() const { return {data, precision}; }
};

/// For each batch, out[row][column] = activation(the sum over the terms of left[row][term] *
/// right[column][term], plus the bias). Factors in float32 are first rounded to bfloat16. A leaf is
/// one chain of the instruction in tensor_core.hpp, and the leaves are added in the usual tree.
struct RoundedProduct {
    ProductFactor left;
    ProductFactor right;
    Index terms;  ///< of all leaves together; the last leaf may be short
    ProductResult out;
    In bias{};                                     ///< may be null
    bool bias_by_column = false;                   ///< it is [batch][column], and otherwise [row]
    Activation activation = Activation::identity;  ///< or ReLU

    Index batches() const { return out.batches.count(); }
    Index rows() const { return left.lines.count(); }
    Index columns() const { return right.lines.count(); }
    Index leaf() const { return std::max<Index>(left.terms.count(), 1); }
    Index leaves() const { return divide_up(terms, leaf()); }
    Index terms_of(Index number) const { return std::min(leaf(), terms - number * leaf()); }

    static constexpr const char* name = "product";
    void operands(const OperandVisitor& visit) { visit.reads(left, right, bias).writes(out); }
};

}  // namespace ganglion
