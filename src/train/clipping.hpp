#pragma once

#include <cmath>

#include "comm/activity.hpp"
#include "runtime/engine.hpp"

namespace ganglion {

/// Limits the norm of all gradients together. Each row of a parameter counts once, on its owner.
class Clipping {
public:
    /// Collective, as is scale().
    Clipping(const Engine& engine, float limit) : engine_(engine), limit_(limit) {
        engine.for_each_trained([&](const Parameter& parameter) {
            over_rows_.emplace_back(engine.group, parameter.owned.size());
        });
    }

    /// What the stored gradients are to be multiplied by.
    float scale() {
        const Activity activity("clipping");
        TreeSum<float> squares;
        auto tree = over_rows_.begin();
        engine_.for_each_trained([&](Parameter& parameter) {
            const std::vector<float> rows = parameter.gradient_squares();
            const auto term = [&](Index row, Index) { return rows[row - parameter.owned.begin]; };
            squares.add((tree++)->reduce<float>(1, term, std::plus<>())[0]);
        });
        const float norm = std::sqrt(squares.total()) + 1e-6F;  // as in PyTorch
        return norm <= limit_ ? 1 : limit_ / norm;
    }

private:
    const Engine& engine_;
    float limit_;
    std::vector<ReductionTree> over_rows_;
};

}  // namespace ganglion
