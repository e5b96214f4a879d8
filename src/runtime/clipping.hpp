#pragma once

#include <cmath>

#include "partition/tree.hpp"
#include "schedule/frame.hpp"

namespace ganglion {

/// Adds the actions that scale the step's update, so that the norm of all gradients together is at
/// most `limit`. The squares are a tree over each parameter's rows, each counted on its owner, and
/// then a tree over the parameters.
inline void add_clipping(StepSchedule& schedule, float limit) {
    const auto total = std::make_shared<TreeSum<float>>();
    schedule.compute({}, {}, [total](Frame& /*frame*/) { *total = {}; });
    for (const ParameterLayout& parameter : schedule.parameters) {
        if (!parameter.trained()) continue;
        const TensorId gradient = schedule.gradient(parameter);
        const auto squares = std::make_shared<std::vector<float>>();
        schedule.compute(
            Work::memory(parameter.floats, 1), {gradient}, [=, &parameter](Frame& frame) {
                *squares = frame.parameters[parameter.index].row_squares(frame.data(gradient));
            });
        const auto subtree = [squares, &parameter](Frame& /*frame*/, Range rows,
                                                   std::span<float> sum) {
            const float* first = squares->data() + (rows.begin - parameter.owned.begin);
            sum[0] = ordered_sum(rows.size(), 1, [&](float /*zero*/, Index i) { return first[i]; });
        };
        schedule.reduce<float>(
            {}, {}, {&schedule.placement.layers[parameter.layer->position].owners}, 1, subtree,
            std::plus<>(), [total](Frame& /*frame*/, std::span<float> sum) { total->add(sum[0]); });
    }
    schedule.compute({}, {}, [=](Frame& frame) {
        const float norm = std::sqrt(total->total()) + 1e-6F;  // as in PyTorch
        frame.step().update.scale = norm <= limit ? 1 : limit / norm;
    });
}

}  // namespace ganglion
