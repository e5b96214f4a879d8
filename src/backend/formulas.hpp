#pragma once

// Small computations that are written once, element by element. A back end supplies the loops.

#include <variant>

#include "backend/loss_formulas.hpp"
#include "backend/norm_formulas.hpp"
#include "backend/value_formulas.hpp"

namespace ganglion {

/// Calls formula(row, column) for every row and column, in any order.
struct Map {
    Index rows;
    Index columns;
    std::variant<LossGradient<CrossEntropy>, LossGradient<MeanSquare>, LossGradient<MeanPlusMax>,
                 InverseDeviations, LayerNormOutput, LayerNormInputGradient, LayerNormWeightTerms,
                 BatchMeans, BatchGains, BatchGradients, AddBias, LossGradient<PixelCrossEntropy>,
                 GroupMeans, GroupGains, GroupGradients, MultiplyValues, ScaleValues, ChannelMeans,
                 SpreadOverPixels>
        formula;
};

/// A part of a Map, on the host.
inline void map_part(const Map& task, Range rows, Range columns) {
    const auto loops = [=](const auto formula) {
        for (Index row = rows.begin; row < rows.end; ++row) {
            for (Index column = columns.begin; column < columns.end; ++column) formula(row, column);
        }
    };
    // std::visit would call through a table, and so keep the loops out of each SIMD target's code.
    const auto try_each = [&]<class... Formulas>(const std::variant<Formulas...>& any) {
        ((std::holds_alternative<Formulas>(any) ? loops(std::get<Formulas>(any)) : void()), ...);
    };
    try_each(task.formula);
}

/// Reduces formula.term(row, column) down each column. Each leaf of `grain` rows is folded from the
/// left, and the leaves are joined as a tree of their own.
struct Fold {
    Range rows;
    Index grain;
    Index columns;
    void* states;  ///< the results: one State of the formula for each column
    std::variant<CrossEntropy, MeanSquare, MeanPlusMax, PixelCrossEntropy, SampleMoments,
                 MomentGradients>
        formula;
};

}  // namespace ganglion
