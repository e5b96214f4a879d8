#pragma once

#include <optional>

#include <ganglion/reduction_tree.hpp>

#include "layers/stage.hpp"
#include "partition/tree.hpp"

namespace ganglion {

/// Sums over all pixels of a batch of a layer's outputs: a tree over the rows, whichever ranks
/// hold them, and then one over the leaves of samples.
class PixelSums {
public:
    /// Collective, as is sum().
    explicit PixelSums(const StageSetting& setting) : rows_(setting.layer.output.rows) {
        if (setting.placed.banded())
            bands_.emplace(setting.ranks, setting.placed.bands.of(setting.ranks.rank()).size());
    }

    /// compute(RowSums) gives `width` sums for some of this rank's rows. The result is valid until
    /// the next call.
    template <class Compute>
    std::span<const float> sum(Index width, Index samples, Index sample_grain, Compute compute) {
        const Index leaves = divide_up(samples, sample_grain);
        const auto subtree = [&](Range rows, std::span<float> sums) {
            compute(RowSums{rows, sample_grain, sums});
        };
        std::span<float> sums;
        if (bands_) {
            sums = bands_->sum_subtrees(leaves * width, std::ref(subtree));
        } else if (width > 0) {
            sums_.resize(leaves * width);
            subtree({0, rows_}, sums = sums_);
        }
        for (Index gap = 1; gap < leaves; gap *= 2) {
            for (Index left = 0; left + gap < leaves; left += 2 * gap) {
                for (Index i = left * width; i < (left + 1) * width; ++i)
                    sums[i] += sums[i + gap * width];
            }
        }
        return sums.first(width);
    }

private:
    Index rows_;
    std::optional<ReductionTree> bands_;
    std::vector<float> sums_;
};

/// The channels whose parameters a rank needs. With bands that is all of them.
inline Range held_channels(const StageSetting& setting) {
    return setting.placed.banded() ? Range{0, setting.layer.output.channels}
                                   : setting.placed.owners.of(setting.ranks.rank());
}

}  // namespace ganglion
