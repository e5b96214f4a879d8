#pragma once

// Small computations that are written once, element by element. A back end supplies the loops.

#include <variant>

#include "backend/attention.hpp"
#include "backend/channel_formulas.hpp"
#include "backend/check_formulas.hpp"
#include "backend/head_norm_formulas.hpp"
#include "backend/loss_formulas.hpp"
#include "backend/norm_formulas.hpp"
#include "backend/recurrent_formulas.hpp"
#include "backend/sequence_formulas.hpp"
#include "backend/step_formulas.hpp"
#include "backend/value_formulas.hpp"
#include "partition/tree.hpp"

namespace ganglion {

/// Calls formula(row, column) for every row and column, in any order.
struct Map {
    Index rows;
    Index columns;
    std::variant<LossGradient<CrossEntropy>, LossGradient<MeanSquare>, LossGradient<MeanPlusMax>,
                 InverseDeviations, LayerNormOutput, LayerNormInputGradient, LayerNormWeightTerms,
                 BatchMeans, BatchGains, BatchGradients, AddBias, LossGradient<PixelCrossEntropy>,
                 GroupMeans, GroupGains, GroupGradients, MultiplyValues, ScaleValues, ChannelMeans,
                 SpreadOverPixels, LossGradient<LabelCrossEntropy>, LookUp<float>, LookUp<Bfloat16>,
                 AddToRows, AddPositions, Rotate, AttentionForward, QueryGradient, KeyGradient,
                 LossGradient<Huber>, LossGradient<BinaryCrossEntropy>, SampleLosses<CrossEntropy>,
                 SampleLosses<LabelCrossEntropy>, SampleLosses<PixelCrossEntropy>,
                 SampleLosses<MeanSquare>, SampleLosses<MeanPlusMax>, SampleLosses<Huber>,
                 SampleLosses<BinaryCrossEntropy>, OneHot, CheckLoss, ClipGradients,
                 JoinStates<CrossEntropy>, JoinStates<LabelCrossEntropy>, JoinStates<MeanPlusMax>,
                 JoinStates<SampleMoments>, JoinStates<MomentGradients>, GatherValues,
                 StoreKeys<float>, StoreKeys<Bfloat16>, HeadInverses, HeadNormOutput,
                 HeadProjections, HeadNormInputGradient, PoolTokens, SpreadOverTokens, SumListed,
                 RecurrentForward, RecurrentBackward>
        formula;

    void operands(const OperandVisitor& visit) {
        std::visit([&](auto& each) { each.operands(visit); }, formula);
    }
};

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

template <class Formula>
inline void map_block(const Formula formula, Range rows, Range columns) {
    for (Index row = rows.begin; row < rows.end; ++row) {
        for (Index column = columns.begin; column < columns.end; ++column) formula(row, column);
    }
}

/// The columns that the loops for a language model's loss take at a time. A compiler vectorises
/// those only with each part of a State in an array of its own, and with no operand that may be
/// null.
constexpr Index loss_columns = 256;

inline void map_block(const LossGradient<LabelCrossEntropy> formula, Range rows, Range columns) {
    const LabelCrossEntropy& loss = formula.loss;
    const float divisor = *formula.divisor;
    std::array<float, loss_columns> shifts;
    std::array<float, loss_columns> scales;
    std::array<float, loss_columns> weights;
    for (Index first = columns.begin; first < columns.end; first += loss_columns) {
        const Index width = std::min(loss_columns, columns.end - first);
        for (Index c = 0; c < width; ++c) {
            const LabelCrossEntropy::State& sum = formula.sums[first + c];
            const auto seed = LogSumExp().pre(sum.exponentials, sum.target);
            shifts[c] = seed.shift;
            scales[c] = seed.scale;
            weights[c] = formula.weight(first + c);
        }
        for (Index row = rows.begin; row < rows.end; ++row) {
            const LabelTargets targets = loss.label_targets(row);
            for (Index c = 0; c < width; ++c) {
                const float slope =
                    LogSumExp().post(loss.output(row, first + c), {},
                                     LogSumExp::State<float>{shifts[c], scales[c]}) -
                    targets(loss.targets[first + c]);
                formula.gradient.set(row * loss.samples + first + c, slope * weights[c] / divisor);
            }
        }
    }
}

/// A part of a Map, on the host.
inline void map_part(const Map& task, Range rows, Range columns) {
    visit_inline(task.formula, [=](auto formula) {
        formula.operands(AllFloat32());
        map_block(formula, rows, columns);
    });
}

/// Reduces formula.term(row, column) down each column. Each leaf of `grain` rows is folded from the
/// left, and the leaves are joined as a tree of their own.
struct Fold {
    Range rows;
    Index grain;
    Index columns;
    Operand<void> states;  ///< the results: one State of the formula for each column
    std::variant<CrossEntropy, MeanSquare, MeanPlusMax, PixelCrossEntropy, SampleMoments,
                 MomentGradients, LabelCrossEntropy, PositionSums, Huber, BinaryCrossEntropy,
                 PlainSum, HashValues, HeadNormWeightTerms>
        formula;

    void operands(const OperandVisitor& visit) {
        std::visit([&](auto& each) { each.operands(visit); }, formula);
        visit.writes(states);
    }
};

/// One leaf of a Fold, on the host. The inner loops run over columns, so that they vectorise.
template <class Formula>
inline void fold_leaf(const Formula formula, Range rows, Range columns,
                      typename Formula::State* __restrict states) {
    const Index width = columns.size();
    for (Index c = 0; c < width; ++c) states[c] = formula.term(rows.begin, columns.begin + c);
    for (Index row = rows.begin + 1; row < rows.end; ++row) {
        for (Index c = 0; c < width; ++c)
            states[c] = Formula::join(states[c], formula.term(row, columns.begin + c));
    }
}

/// The same for moments. A compiler vectorises it only with the count, which all columns share,
/// kept apart.
inline void fold_leaf(const SampleMoments formula, Range rows, Range columns,
                      SampleMoments::State* states) {
    constexpr Index most = 128;
    std::array<float, most> means;
    std::array<float, most> squares;
    for (Index first = columns.begin; first < columns.end; first += most) {
        const Index width = std::min(most, columns.end - first);
        for (Index c = 0; c < width; ++c) means[c] = formula.term(rows.begin, first + c).mean;
        squares.fill(0);
        for (Index row = rows.begin + 1; row < rows.end; ++row) {
            for (Index c = 0; c < width; ++c) {
                const auto state = SampleMoments::join({means[c], squares[c], row - rows.begin},
                                                       formula.term(row, first + c));
                means[c] = state.mean;
                squares[c] = state.squares;
            }
        }
        for (Index c = 0; c < width; ++c) *states++ = {means[c], squares[c], rows.size()};
    }
}

inline void fold_leaf(const LabelCrossEntropy formula, Range rows, Range columns,
                      LabelCrossEntropy::State* states) {
    using State = LabelCrossEntropy::State;
    std::array<std::array<float, loss_columns>, 4> parts;
    const auto load = [&](Index c) {
        return State{{parts[0][c], parts[1][c]}, parts[2][c], parts[3][c]};
    };
    const auto store = [&](Index c, const State& state) {
        parts[0][c] = state.exponentials.shift;
        parts[1][c] = state.exponentials.scale;
        parts[2][c] = state.target;
        parts[3][c] = state.weighted;
    };
    for (Index first = columns.begin; first < columns.end; first += loss_columns) {
        const Index width = std::min(loss_columns, columns.end - first);
        for (Index c = 0; c < width; ++c) store(c, formula.term(rows.begin, first + c));
        for (Index row = rows.begin + 1; row < rows.end; ++row) {
            const LabelTargets targets = formula.label_targets(row);
            for (Index c = 0; c < width; ++c) {
                const State term = LabelCrossEntropy::term_of(formula.output(row, first + c),
                                                              targets(formula.targets[first + c]));
                store(c, LabelCrossEntropy::join(load(c), term));
            }
        }
        for (Index c = 0; c < width; ++c) *states++ = load(c);
    }
}

/// Some columns of a Fold, on the host.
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
            fold_leaf(formula, {first, std::min(first + task.grain, task.rows.end)}, columns, top);
        };
        walk_tree(leaves, make_leaf, [&](Index place) {
            State* const left = stack.data() + place * width;
            for (Index c = 0; c < width; ++c) left[c] = Formula::join(left[c], left[width + c]);
        });
        std::copy_n(stack.data(), width, static_cast<State*>(task.states.get()) + start);
    });
}

}  // namespace ganglion
