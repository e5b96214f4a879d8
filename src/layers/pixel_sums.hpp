#pragma once

#include <optional>

#include <ganglion/reduction_tree.hpp>

#include "backend/workspace.hpp"
#include "layers/stage.hpp"

namespace ganglion {

/// Sums over all pixels of a batch of a layer's outputs: a tree over the rows, whichever ranks
/// hold them, and then one over the leaves of samples.
class PixelSums {
public:
    /// Collective, as is sum().
    explicit PixelSums(const StageSetting& setting)
        : backend_(setting.backend), rows_(setting.layer.output.rows), sums_(setting.backend) {
        if (setting.placed.banded() && setting.ranks.size() > 1)
            bands_.emplace(setting.ranks, setting.placed.bands.of(setting.ranks.rank()).size());
    }

    /// compute(RowSums) gives `width` sums for some of this rank's rows. The result is in the back
    /// end's memory, and valid until the next call.
    template <class Compute>
    float* sum(Index width, Index samples, Index sample_grain, Compute compute) {
        const Index leaves = divide_up(samples, sample_grain);
        const std::span sums(sums_.floats(leaves * width), leaves * width);
        const auto subtree = [&](Range rows, std::span<float> on_host) {
            compute(RowSums{rows, sample_grain, sums});
            backend_.download(sums.data(), on_host);
        };
        if (bands_) {
            backend_.upload(bands_->sum_subtrees(leaves * width, std::ref(subtree)), sums.data());
        } else if (width > 0) {
            compute(RowSums{{0, rows_}, sample_grain, sums});
        }
        add_rows(backend_, sums.data(), leaves, width);
        return sums.data();
    }

private:
    Backend& backend_;
    Index rows_;
    std::optional<ReductionTree> bands_;
    Workspace sums_;
};

/// The channels whose parameters a rank needs. With bands that is all of them.
inline Range held_channels(const StageSetting& setting) {
    return setting.placed.banded() ? Range{0, setting.layer.output.channels}
                                   : setting.placed.owners.of(setting.ranks.rank());
}

}  // namespace ganglion
