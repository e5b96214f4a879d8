#pragma once

// The formulas that decide what a step's update is, from its loss and the norm of its gradients.

#include <cmath>
#include <cstdint>

#include "backend/update.hpp"

namespace ganglion {

/// What a training step reports to the host.
struct StepOutcome {
    float loss = 0;
    float gradient_norm = NAN;  ///< before clipping; NaN unless the step measures it
};

/// The numbers of one step that kernels need besides the batch, and what they find.
struct alignas(16) StepNumbers {
    std::uint32_t step = 0;  ///< the low bits, which are all that random numbers use
    float divisor = 1;       ///< as StepData::divisor
    StepOutcome outcome{};
};

/// Folds the values of one column.
struct PlainSum {
    using State = float;

    In values;

    GANGLION_EVERYWHERE State term(Index row, Index /*column*/) const { return values[row] + 0.0F; }
    GANGLION_EVERYWHERE static State join(State a, State b) { return a + b; }

    static constexpr const char* name = "sum";
    void operands(const auto& visit) { visit.reads(values); }
};

/// Takes the mean of the losses. If that is not finite, it cancels each parameter's update, in this
/// step and in any that follows before the host has seen the loss. Column 0 of the Map stores the
/// mean, and column i + 1 cancels the rule of parameter i.
struct CheckLoss {
    In sum;
    Operand<StepNumbers> numbers;
    Operand<Update> rules;
    Out halted;  ///< 0 until a loss is not finite

    GANGLION_EVERYWHERE void operator()(Index /*row*/, Index column) const {
        const float loss = *sum / numbers->divisor;
        const bool is_finite = std::abs(loss) < INFINITY;
        if (column == 0) {
            numbers->outcome.loss = loss;
            if (!is_finite) *halted = 1;
        } else if (!is_finite || *halted != 0) {
            rules[column - 1].kind = Update::Kind::none;
        }
    }

    static constexpr const char* name = "check_loss";
    void operands(const auto& visit) { visit.reads(sum).updates(numbers, rules, halted); }
};

/// Scales each parameter's gradient, so that the norm of all together is at most `limit`. With an
/// infinite limit it only reports that norm.
struct ClipGradients {
    In squares;  ///< the sum over all parameters
    float limit;
    Operand<StepNumbers> numbers;
    Operand<Update> rules;

    GANGLION_EVERYWHERE void operator()(Index /*row*/, Index parameter) const {
        const float norm = std::sqrt(*squares) + 1e-6F;  // as in PyTorch
        rules[parameter].scale = norm <= limit || limit == INFINITY ? 1 : limit / norm;
        if (parameter == 0) numbers->outcome.gradient_norm = std::sqrt(*squares);
    }

    static constexpr const char* name = "clip";
    void operands(const auto& visit) { visit.reads(squares).updates(numbers, rules); }
};

}  // namespace ganglion
