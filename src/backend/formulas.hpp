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

}  // namespace ganglion
