#pragma once

// Sums over a layer's values or pixels, which are spread over the ranks of a stage.

#include "program/sums.hpp"

namespace ganglion {

/// Folds rows that the ranks share as `tree` says. The formula counts this rank's rows from 0.
/// Every rank gets the formula's `State` for each column, in `states`.
template <class Formula>
void fold_over_ranks(ProgramBuilder& program, const TreeShape& tree, Index columns,
                     const Formula& formula, const View& states) {
    const Range own = tree.elements({program.step.rank, program.step.rank + 1});
    const auto fold = [&](Range leaves, const View& node) {
        const Range rows = intersect({leaves.begin * tree.grain, leaves.end * tree.grain}, own);
        program.add(Fold{rows.shifted(-own.begin), tree.grain, columns, node, formula});
    };
    if constexpr (std::is_same_v<typename Formula::State, float>) {
        all_reduce(program, tree, states, fold);
    } else {
        all_reduce(program, tree, states, fold,
                   [&](const View& left, const View& right, const View& joined) {
                       program.add(Map{1, columns, JoinStates<Formula>{left, right, joined}});
                   });
    }
}

/// The same over all of a layer's values. The result holds the `State` of each sample.
template <class Formula>
View fold_over_neurons(ProgramBuilder& program, const TreeShape& tree, const Formula& formula) {
    constexpr Index bytes = sizeof(typename Formula::State);
    constexpr Index floats = bytes / Index{sizeof(float)};
    const View states = program.scratch(program.samples() * floats,
                                        floats > 1 ? ValueType::record : ValueType::float32);
    fold_over_ranks(program, tree, program.samples(), formula, states);
    return states;
}

/// The rows of an image, and how the ranks share them. With no bands, a rank has all of them.
struct ImageRows {
    const Split& bands;
    Index count;
};

/// Adds the instructions that fill a RowSums.
using AddRowSums = std::function<void(const RowSums&)>;

/// For a task that has a RowSums as its `out`.
template <class SumTask>
AddRowSums summed_by(ProgramBuilder& program, SumTask task) {
    return [&program, task](const RowSums& sums) mutable {
        task.out = sums;
        program.add(task);
    };
}

/// Finds `width` sums over the pixels of each leaf of `grain` samples, as a tree over the rows,
/// whichever ranks hold them. The result is [leaf][width], on every rank.
inline View sum_over_rows(ProgramBuilder& program, ImageRows image, Index grain, Index width,
                          const AddRowSums& add) {
    const View sums = program.scratch(divide_up(program.samples(), grain) * width);
    const auto sum = [&](Range rows, const View& node) { add({rows, grain, node, node.size()}); };
    if (image.bands.ranks() > 1) {
        all_reduce(program, {&image.bands}, sums, sum);
    } else {
        sum({0, image.count}, sums);
    }
    return sums;
}

/// Goes on to add the leaves of the microbatch's samples, and returns the `width` sums.
inline View sum_over_pixels(ProgramBuilder& program, ImageRows image, Index width,
                            const AddRowSums& add) {
    const Index grain = program.sample_grain();
    const View sums = sum_over_rows(program, image, grain, width, add);
    program.add(AddRows{sums, divide_up(program.samples(), grain), width});
    return sums.part(0, width);
}

/// Stores the sum of each channel of an image over the microbatch, which is a bias's gradient.
inline void sum_each_channel(ProgramBuilder& program, ImageRows rows, const View& image,
                             const View& sums) {
    const Index channels = sums.size();
    const View found =
        sum_over_pixels(program, rows, 2 * channels,
                        summed_by(program, ChannelSums{image.image(), program.zeros(channels)}));
    program.copy(found.part(0, channels), sums);
}

}  // namespace ganglion
