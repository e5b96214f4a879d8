#pragma once

// Sums whose terms are spread over the ranks of a stage. The back end computes this rank's
// subtrees, and only their results pass through the host.

#include "backend/formulas.hpp"
#include "schedule/frame.hpp"

namespace ganglion {

/// An array of states as the floats that a back end copies.
template <class State>
std::span<float> as_floats(std::span<State> states) {
    return {reinterpret_cast<float*>(states.data()), states.size_bytes() / sizeof(float)};
}

/// Adds the actions of a Fold over all of a layer's values, for each sample. make_formula(frame)
/// gives the formula, which counts this rank's values from 0. The result holds the formula's
/// `State` for each sample, on every rank.
template <class MakeFormula>
TensorId fold_over_neurons(StepSchedule& schedule, TensorIds uses, TreeShape tree,
                           MakeFormula make_formula) {
    using Formula = std::invoke_result_t<MakeFormula, Frame&>;
    using State = typename Formula::State;
    const Index samples = schedule.samples();
    const TensorId states = schedule.scratch(samples * Index{sizeof(State)} / Index{sizeof(float)});
    uses.push_back(states);
    const Range own = tree.elements({schedule.rank, schedule.rank + 1});
    const auto fold = [=](Frame& frame, Range values) {
        frame.backend.fold({intersect(values, own).shifted(-own.begin), tree.grain, samples,
                            frame.data(states), make_formula(frame)});
    };
    if (schedule.placement.ranks() == 1) {
        schedule.compute({}, uses, [=](Frame& frame) { fold(frame, own); });
        return states;
    }
    schedule.reduce<State>(
        {}, uses, tree, samples,
        [=](Frame& frame, Range leaves, std::span<State> on_host) {
            fold(frame, {leaves.begin * tree.grain, leaves.end * tree.grain});
            frame.backend.download(frame.data(states), as_floats(on_host));
        },
        [](const State& a, const State& b) { return Formula::join(a, b); },
        [=](Frame& frame, std::span<State> joined) {
            frame.backend.upload(as_floats(joined), frame.data(states));
        });
    return states;
}

/// The rows of an image, and how the ranks share them. With no bands, a rank has all of them.
struct ImageRows {
    const Split& bands;
    Index count;
};

/// Adds the actions of `width` sums over the pixels of each leaf of `grain` samples, as a tree over
/// the rows, whichever ranks hold them. sum_rows(frame, RowSums) computes some of this rank's rows.
/// The result is [leaf][width], on every rank.
template <class SumRows>
TensorId sum_over_rows(StepSchedule& schedule, Work work, TensorIds uses, ImageRows image,
                       Index grain, Index width, SumRows sum_rows) {
    const Index leaves = divide_up(schedule.samples(), grain);
    const Index floats = leaves * width;
    const TensorId sums = schedule.scratch(floats);
    uses.push_back(sums);
    const auto sum = [=](Frame& frame, Range rows) {
        sum_rows(frame, RowSums{rows, grain, std::span(frame.data(sums), floats)});
    };
    if (image.bands.ranks() > 1) {
        schedule.reduce<float>(
            work, uses, {&image.bands}, floats,
            [=](Frame& frame, Range rows, std::span<float> on_host) {
                sum(frame, rows);
                frame.backend.download(frame.data(sums), on_host);
            },
            std::plus<>(),
            [=](Frame& frame, std::span<float> all) {
                frame.backend.upload(all, frame.data(sums));
            });
    } else if (width > 0) {
        const Range rows{0, image.count};
        schedule.compute(work, uses, [=](Frame& frame) { sum(frame, rows); });
    }
    return sums;
}

/// Goes on to add the leaves of the microbatch's samples. The result starts with the sums.
template <class SumRows>
TensorId sum_over_pixels(StepSchedule& schedule, Work work, const TensorIds& uses, ImageRows image,
                         Index width, SumRows sum_rows) {
    const Index grain = schedule.sample_grain();
    const Index leaves = divide_up(schedule.samples(), grain);
    const TensorId sums = sum_over_rows(schedule, work, uses, image, grain, width, sum_rows);
    schedule.compute({}, {sums}, [=](Frame& frame) {
        add_rows(frame.backend, frame.data(sums), leaves, width);
    });
    return sums;
}

}  // namespace ganglion
