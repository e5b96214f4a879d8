#pragma once

#include "backend/openmp/lines.hpp"
#include "backend/openmp/pixel_groups.hpp"

namespace ganglion {

/// Cuts the sums of a ConvWeightGradient into pieces that threads can compute apart. Each has one
/// leaf of samples, and one subtree of the rows.
class RowSubtrees {
public:
    /// It makes subtrees of at least `least_rows` rows, until there are `wanted` pieces.
    RowSubtrees(const ConvWeightGradient& task, Index wanted, Index least_rows, Scratch& shared)
        : task_(task),
          leaves_(divide_up(task.delta.samples, task.out.sample_grain)),
          width_(task.out.count / leaves_),
          rows_(power_of_two_within(2 * task.out.rows.size() - 1)) {
        while (size() < wanted && rows_ / 2 >= least_rows) rows_ /= 2;
        sums_ = subtrees() == 1 ? task.out.sums.get() : shared.floats(size() * width_);
    }

    Index size() const { return leaves_ * subtrees(); }
    Range rows(Index piece) const {
        const Range all = task_.out.rows;
        return intersect(Range{0, rows_}.shifted(all.begin + piece % subtrees() * rows_), all);
    }
    Range samples(Index piece) const {
        return task_.out.leaf(piece / subtrees(), task_.delta.samples);
    }
    /// Laid out as one leaf of the task's.
    float* sums(Index piece) const { return sums_ + piece * width_; }

    void join(const Kernels& kernels, Team& team) const {
        if (subtrees() == 1) return;
        team.split(width_, size() * stream_cost, [&](Range part) {
            for (Index leaf = 0; leaf < leaves_; ++leaf) {
                float* const first = sums(leaf * subtrees()) + part.begin;
                join_arrays(kernels, first, subtrees(), part.size(), width_);
                std::copy_n(first, part.size(), task_.out.sums + leaf * width_ + part.begin);
            }
        });
    }

private:
    Index subtrees() const { return divide_up(task_.out.rows.size(), rows_); }

    const ConvWeightGradient& task_;
    Index leaves_;
    Index width_;
    Index rows_;  ///< of a subtree
    float* sums_ = nullptr;
};

/// A ConvWeightGradient for which is_depthwise() holds.
void depthwise_weight_gradient(const ConvWeightGradient& task, const Kernels& kernels, Team& team,
                               Scratch& shared);

}  // namespace ganglion
