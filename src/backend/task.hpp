#pragma once

#include <variant>

#include "backend/dense_tasks.hpp"
#include "backend/formulas.hpp"
#include "backend/image_tasks.hpp"
#include "backend/rounded_attention.hpp"
#include "backend/rounded_product.hpp"
#include "backend/value_tasks.hpp"

namespace ganglion {

/// All that a back end can compute. It has one kernel for each alternative.
struct Task : std::variant<DenseForward, DenseBackward, SumRows, SumSquares, ConvForward,
                           ConvInputGradient, ConvWeightGradient, ConvGradientCopy, PoolForward,
                           PoolBackward, ChannelSums, ChannelMap, Resample, AttentionForward,
                           AttentionBackward, Map, Fold, Clear, CopyValues, AddValues, AddRows,
                           ApplyActivation, ActivationGradient, ApplyDropout, ApplyUpdates,
                           RoundedProduct, RoundedAttentionForward, RoundedAttentionBackward> {
    using variant::variant;

    void operands(const OperandVisitor& visit);
};

}  // namespace ganglion
