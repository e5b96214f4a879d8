#pragma once

// The loops that a CPU puts round the formulas.

#include "backend/formulas.hpp"
#include "partition/tree.hpp"

namespace ganglion {

/// Like std::visit, which would call through a table, and so keep `body` out of the code that is
/// compiled for each SIMD target.
template <class Body, class... Formulas>
inline void visit_inline(const std::variant<Formulas...>& any, Body body) {
    ((std::holds_alternative<Formulas>(any) ? body(std::get<Formulas>(any)) : void()), ...);
}

/// On a CPU, widen_operands() has made each Stored operand float32. Writing that into a copy of the
/// formula tells the compiler, which can then vectorise the formula's loops.
struct AllFloat32 {
    const AllFloat32& reads(auto&... fields) const {
        (mark(fields), ...);
        return *this;
    }
    const AllFloat32& writes(auto&... fields) const { return reads(fields...); }
    const AllFloat32& updates(auto&... fields) const { return reads(fields...); }

    static void mark(auto& field) {
        if constexpr (requires { field.precision; }) field.precision = Precision::float32;
    }
};

struct PlainLoops {
    template <class Formula>
    static void map_block(const Formula formula, Range rows, Range columns) {
        for (Index row = rows.begin; row < rows.end; ++row) {
            for (Index column = columns.begin; column < columns.end; ++column) formula(row, column);
        }
    }

    /// One leaf of a Fold. The inner loops run over columns, so that they vectorise.
    template <class Formula>
    static void fold_leaf(const Formula formula, Range rows, Range columns,
                          typename Formula::State* __restrict states) {
        const Index width = columns.size();
        for (Index c = 0; c < width; ++c) states[c] = formula.term(rows.begin, columns.begin + c);
        for (Index row = rows.begin + 1; row < rows.end; ++row) {
            for (Index c = 0; c < width; ++c)
                states[c] = Formula::join(states[c], formula.term(row, columns.begin + c));
        }
    }
};

/// A part of a Map. `Loops` is PlainLoops, or a struct with faster ones for some formulas.
template <class Loops>
inline void map_part(const Map& task, Range rows, Range columns) {
    visit_inline(task.formula, [=](auto formula) {
        formula.operands(AllFloat32());
        Loops::map_block(formula, rows, columns);
    });
}

/// Some columns of a Fold.
template <class Loops>
inline void fold_part(const Fold& task, Range columns) {
    visit_inline(task.formula, [&]<class Formula>(Formula formula) {
        formula.operands(AllFloat32());
        using State = typename Formula::State;
        const Index width = columns.size();
        const Index start = columns.begin;
        const Index leaves = divide_up(task.rows.size(), task.grain);
        thread_local std::vector<State> stack;
        stack.resize(width * static_cast<Index>(std::bit_width<std::uint64_t>(leaves) + 1));
        const auto make_leaf = [&](Index leaf, Index place) {
            State* const top = stack.data() + place * width;
            const Index first = task.rows.begin + leaf * task.grain;
            Loops::fold_leaf(formula, {first, std::min(first + task.grain, task.rows.end)}, columns,
                             top);
        };
        walk_tree(leaves, make_leaf, [&](Index place) {
            State* const left = stack.data() + place * width;
            for (Index c = 0; c < width; ++c) left[c] = Formula::join(left[c], left[width + c]);
        });
        std::copy_n(stack.data(), width, static_cast<State*>(task.states.get()) + start);
    });
}

}  // namespace ganglion
