#include "runtime/clipping.hpp"

#include <cmath>

#include "partition/tree.hpp"
#include "schedule/edges.hpp"
#include "schedule/frame.hpp"

namespace ganglion {
namespace {

using Squares = std::shared_ptr<std::vector<float>>;

/// Adds the squares of each row's subtrees along the grid, just as the forward pass adds their
/// products. `squares` then has the totals of the neurons that this rank owns.
void join_along_rows(StepSchedule& schedule, const LayerPlacement& placed, const Squares& squares) {
    const TensorId totals =
        schedule.tensor(placed.writes.boxes[schedule.rank], Order::samples_last, 1);
    const TensorIds terms = make_terms(schedule, placed.output, totals);
    schedule.compute({}, terms, [=](Frame& frame) {
        const float* next = squares->data();
        for (const TensorId term : terms) {
            frame.backend.upload(std::span(next, frame[term].size()), frame.data(term));
            next += frame[term].size();
        }
    });
    add_terms(schedule, placed.output.edge, terms, totals);
    schedule.compute({}, {totals}, [=](Frame& frame) {
        squares->resize(frame[totals].size());
        frame.backend.download(frame.data(totals), *squares);
    });
}

}  // namespace

void add_clipping(StepSchedule& schedule, float limit) {
    const auto total = std::make_shared<TreeSum<float>>();
    schedule.compute({}, {}, [total](Frame& /*frame*/) { *total = {}; });
    for (const ParameterLayout& parameter : schedule.parameters) {
        if (!parameter.trained()) continue;
        const LayerPlacement& placed = schedule.placement.layers[parameter.layer->position];
        const TensorId gradient = schedule.gradient(parameter);
        const auto squares = std::make_shared<std::vector<float>>();
        schedule.compute(
            Work::memory(parameter.floats, 1), {gradient}, [=, &parameter](Frame& frame) {
                *squares = frame.parameters[parameter.index].row_squares(frame.data(gradient));
            });
        if (!parameter.has_whole_rows()) join_along_rows(schedule, placed, squares);
        const auto subtree = [squares, own = parameter.owners->of(schedule.rank)](
                                 Frame& /*frame*/, Range rows, std::span<float> sum) {
            const float* first = squares->data() + (rows.begin - own.begin);
            sum[0] = ordered_sum(rows.size(), 1, [&](float /*zero*/, Index i) { return first[i]; });
        };
        schedule.reduce<float>(
            {}, {}, {parameter.owners}, 1, subtree, std::plus<>(),
            [total](Frame& /*frame*/, std::span<float> sum) { total->add(sum[0]); });
    }
    schedule.compute({}, {}, [=](Frame& frame) {
        const float norm = std::sqrt(total->total()) + 1e-6F;  // as in PyTorch
        for (Update& rule : frame.step().updates) rule.scale = norm <= limit ? 1 : limit / norm;
    });
}

}  // namespace ganglion
