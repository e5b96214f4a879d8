#include "runtime/clipping.hpp"

#include <cmath>
#include <utility>

#include "partition/tree.hpp"
#include "schedule/edges.hpp"
#include "schedule/frame.hpp"

namespace ganglion {
namespace {

using Floats = std::shared_ptr<std::vector<float>>;

/// Each value is set by one peer at most, and is zero on the others. Afterwards all peers have it.
void merge(StepSchedule& schedule, const Split& members, Peers peers, const Floats& values) {
    if (members.ranks() == 1 || values->empty()) return;
    schedule.reduce<float>(
        {}, {}, {.items = &members, .peers = peers}, std::ssize(*values),
        [=](Frame& /*frame*/, Range /*leaves*/, std::span<float> own) {
            std::copy(values->begin(), values->end(), own.begin());
        },
        std::plus<>(),
        [=](Frame& /*frame*/, std::span<float> all) { values->assign(all.begin(), all.end()); });
}

/// Adds the squares of each row's subtrees along the grid, just as the forward pass adds their
/// products. They start at `first` in `squares`. Returns the totals of the neurons that this rank
/// owns.
Floats join_along_rows(StepSchedule& schedule, const LayerPlacement& placed, const Floats& squares,
                       Index first) {
    const TensorId totals =
        schedule.tensor(placed.writes.boxes[schedule.rank], Order::samples_last, 1);
    const TensorIds terms = make_terms(schedule, placed.output, totals);
    schedule.compute({}, terms, [=](Frame& frame) {
        const float* next = squares->data() + first;
        for (const TensorId term : terms) {
            frame.backend.upload(std::span(next, frame[term].size()), frame.data(term));
            next += frame[term].size();
        }
    });
    add_terms(schedule, placed.output.edge, terms, totals);
    auto joined = std::make_shared<std::vector<float>>(schedule[totals].floats());
    schedule.compute({}, {totals},
                     [=](Frame& frame) { frame.backend.download(frame.data(totals), *joined); });
    return joined;
}

/// Adds a parameter's squares over its rows, into its own place in `totals`.
void sum_over_rows(StepSchedule& schedule, const ParameterLayout& parameter, Floats squares,
                   Index first, const Floats& totals) {
    const LayerPlacement& placed = schedule.placement.layers[parameter.layer->position];
    if (!parameter.has_whole_rows())
        squares = join_along_rows(schedule, placed, squares, std::exchange(first, 0));
    const auto subtree = [squares, first, own = parameter.owners->of(schedule.rank)](
                             Frame& /*frame*/, Range rows, std::span<float> sum) {
        const float* terms = squares->data() + first + (rows.begin - own.begin);
        sum[0] = ordered_sum(rows.size(), 1, [&](float /*zero*/, Index i) { return terms[i]; });
    };
    schedule.reduce<float>(
        {}, {}, {parameter.owners}, 1, subtree, std::plus<>(),
        [totals, index = parameter.index](Frame& /*frame*/, std::span<float> sum) {
            (*totals)[index] = sum[0];
        });
}

}  // namespace

void add_clipping(StepSchedule& schedule, const TensorIds& gradients, float limit) {
    const auto squares = std::make_shared<std::vector<float>>();  // of every row of this stage
    const auto totals = std::make_shared<std::vector<float>>(schedule.parameters.size());
    schedule.compute({}, {}, [=](Frame& /*frame*/) {
        for (const Floats& list : {squares, totals}) std::fill(list->begin(), list->end(), 0.0F);
    });
    std::vector<std::pair<const ParameterLayout*, Index>> starts;
    for (const ParameterLayout& parameter : schedule.parameters) {
        if (!parameter.trained() || !schedule.computes(parameter.layer->position)) continue;
        const Index first = starts.emplace_back(&parameter, squares->size()).second;
        squares->resize(first + parameter.square_count());
        const TensorId gradient = gradients[parameter.index];
        schedule.compute(Work::memory(parameter.shard_floats, 1), {gradient},
                         [=, &parameter](Frame& frame) {
                             frame.parameters[parameter.index].row_squares(
                                 frame.data(gradient), std::span(*squares).subspan(first));
                         });
    }
    merge(schedule, schedule.placement.replicas, Peers::counterparts, squares);
    for (const auto& [parameter, first] : starts)
        sum_over_rows(schedule, *parameter, squares, first, totals);
    merge(schedule, schedule.placement.pipeline, Peers::pipeline, totals);
    schedule.compute({}, {}, [=](Frame& frame) {
        TreeSum<float> total;
        for (const Parameter& parameter : frame.parameters) {
            if (parameter.trained()) total.add((*totals)[parameter.index]);
        }
        const float norm = std::sqrt(total.total()) + 1e-6F;  // as in PyTorch
        for (Update& rule : frame.step().updates) rule.scale = norm <= limit ? 1 : limit / norm;
    });
}

}  // namespace ganglion
