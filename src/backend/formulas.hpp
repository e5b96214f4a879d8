#pragma once

// Small computations that are written once, element by element. A back end supplies the loops.

#include <variant>

#include "backend/loss_formulas.hpp"
#include "backend/norm_formulas.hpp"

namespace ganglion {

/// Adds each neuron's bias to its values, which are [neuron][sample].
struct AddBias {
    float* values;
    const float* bias;
    Index samples;

    GANGLION_EVERYWHERE void operator()(Index neuron, Index sample) const {
        values[neuron * samples + sample] += bias[neuron];
    }
};

/// Calls formula(row, column) for every row and column, in any order.
struct Map {
    Index rows;
    Index columns;
    std::variant<LossGradient<CrossEntropy>, LossGradient<MeanSquare>, LossGradient<MeanPlusMax>,
                 InverseDeviations, LayerNormOutput, LayerNormInputGradient, LayerNormWeightTerms,
                 BatchMeans, BatchGains, BatchGradients, AddBias>
        formula;
};

/// Reduces formula.term(row, column) down each column. Each leaf of `grain` rows is folded from the
/// left, and the leaves are joined as a tree of their own.
struct Fold {
    Range rows;
    Index grain;
    Index columns;
    void* states;  ///< the results: one State of the formula for each column
    std::variant<CrossEntropy, MeanSquare, MeanPlusMax, SampleMoments, MomentGradients> formula;
};

}  // namespace ganglion
