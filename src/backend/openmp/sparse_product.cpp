#include "backend/openmp/sparse_product.hpp"

#include <cmath>

#include "backend/openmp/blocking.hpp"
#include "backend/openmp/panels.hpp"

namespace ganglion {
namespace {

/// The terms for which the other factor stays in the first cache while all rows pass by: a subtree
/// of the sum, or a part of a long leaf.
struct TermBlock {
    Range terms;
    Index subtree;
    bool resumes;  ///< it goes on with a leaf
    bool pauses;   ///< it does not end its leaf
};

std::vector<TermBlock> term_blocks(Index terms, Index leaf, Index most) {
    const Index span = leaf * power_of_two_within(most / leaf);
    std::vector<TermBlock> blocks;
    for (Index first = 0; first < terms; first += span) {
        const Parts parts(std::min(span, terms - first), most);
        for (Index part = 0; part < parts.size(); ++part)
            blocks.push_back(
                {parts[part].shifted(first), first / span, part > 0, part + 1 < parts.size()});
    }
    return blocks;
}

/// The rows in some units, which count from the first of `all`.
Range rows_of(Range units, Index unit, Range all) {
    return intersect(Range{units.begin * unit, units.end * unit}.shifted(all.begin), all);
}

/// Multiplies one band of the rows. A task has a chunk of those, and as many panels as fill a row
/// of the kernel.
class SparseMultiplier {
public:
    SparseMultiplier(const SparseProduct& product, Range band, const Kernels& kernels,
                     Scratch& shared)
        : product_(product),
          band_(band),
          kernels_(kernels),
          width_(kernels.sparse_columns),
          blocks_(
              term_blocks(product.terms, product.leaf,
                          std::min(power_of_two_within(2 * kernels.first_cache_floats / 3 / width_),
                                   Tile::most_masked_terms))),
          pitch_(round_up(std::ranges::max(blocks_, {}, size_of).terms.size(), 16)),
          values_(shared.floats(std::ssize(blocks_) * band.size() * pitch_)),
          masks_(shared.offsets(std::ssize(blocks_) * band.size())),
          task_panels_(width_ / Panels::widest) {}

    void run(Team& team) const {
        pack_sparse(team);
        const Index units = divide_up(band_.size(), product_.row_unit);
        const Index across = divide_up(product_.panels, task_panels_);
        const Index work = band_.size() * across * width_ * (product_.terms / 2 + stream_cost);
        const Index threads = team.threads_for(work);
        // A level of the stack takes at most an eighth of the second cache.
        Index chunks = std::min(divide_up(band_.size() * width_, kernels_.cache_floats / 8), units);
        while (chunks * across % threads != 0 && chunks * across < 8 * threads && chunks < units)
            ++chunks;
        team.run(chunks * across, work, [&](Index number, Scratch& scratch) {
            const Range rows =
                rows_of(even_part(units, chunks, number / across), product_.row_unit, band_);
            run_task(rows, panels_from(number % across * task_panels_), scratch);
        });
    }

private:
    static Index size_of(const TermBlock& block) { return block.terms.size(); }

    Range panels_from(Index first) const {
        return {first, std::min(first + task_panels_, product_.panels)};
    }

    Index packed_row(Index block, Index row) const {
        return block * band_.size() + row - band_.begin;
    }

    /// Lays the sparse factor out as [block][row][term], with a mask for each row of a block.
    void pack_sparse(Team& team) const {
        const Parts parts(band_.size(), 64);
        const float* const from = product_.sparse.array;
        const Index count = std::ssize(blocks_);
        team.split(count * parts.size(), 64 * pitch_ * stream_cost, [&](Range pieces) {
            for (Index piece = pieces.begin; piece < pieces.end; ++piece) {
                // The pieces follow each other as their sources do.
                const bool is_turned = product_.sparse.is_turned;
                const Index block = is_turned ? piece / parts.size() : piece % count;
                const Range rows =
                    parts[is_turned ? piece % parts.size() : piece / count].shifted(band_.begin);
                const Range terms = blocks_[block].terms;
                const Index first = packed_row(block, rows.begin);
                float* const to = values_ + first * pitch_;
                if (is_turned) {
                    kernels_.transpose(from + terms.begin * product_.rows + rows.begin,
                                       product_.rows, to, pitch_, terms.size(), rows.size());
                } else {
                    kernels_.pack_rows(from + rows.begin * product_.terms + terms.begin,
                                       product_.terms, to, pitch_, rows.size(), terms.size());
                }
                kernels_.find_masks(to, pitch_, rows.size(), masks_ + first);
            }
        });
    }

    /// Calls body(patch, its first term) for the parts of the other factor in a panel and a block.
    template <class Body>
    void for_each_patch(Index panel, Range terms, Body body) const {
        for (Index done = 0; done < terms.size();) {
            const Patch patch = product_.locate(panel, {terms.begin + done, terms.end});
            body(patch, done);
            done += product_.other.is_turned ? patch.floats : patch.runs;
        }
    }

    void pack_other(Range panels, Range terms, float* to) const {
        const auto copy = product_.other.is_turned ? kernels_.transpose : kernels_.pack_rows;
        for (Index panel = panels.begin; panel < panels.end; ++panel, to += Panels::widest) {
            for_each_patch(panel, terms, [&](Patch patch, Index first) {
                copy(product_.other.array + patch.first, patch.distance, to + first * width_,
                     width_, patch.runs, patch.floats);
            });
        }
    }

    /// A task's arrays, whose rows are all `width_` long.
    struct Arrays {
        float* other;  ///< of a block
        float* bias;
        /// Sums of the other factor times 0. One is NaN if any of that factor is not finite.
        float* probe;
        float* sums;
        float* stack;
    };

    void run_task(Range rows, Range panels, Scratch& scratch) const {
        const Index levels = stack_levels(blocks_.back().subtree + 1);
        const Index padded = std::max(rows.size(), Panels::widest);
        float* const memory = scratch.floats((pitch_ + 2 + (2 + levels) * padded) * width_);
        float* const sums = memory + (pitch_ + 2) * width_;
        const Arrays arrays{memory, sums - 2 * width_, sums - width_, sums, sums + padded * width_};
        // The columns that a panel lacks stay zero.
        const Patch last = product_.locate(panels.end - 1, {0, 1});
        const bool is_full =
            panels.size() == task_panels_ && last.runs * last.floats == Panels::widest;
        std::fill(is_full ? arrays.bias : memory, sums, 0.0F);
        if (!product_.bias.empty()) {
            const auto own = product_.bias.subspan(panels.begin * Panels::widest);
            std::copy_n(own.begin(), std::min(std::ssize(own), width_), arrays.bias);
        }
        multiply(rows, panels, arrays, true);
        if (std::any_of(arrays.probe, sums, [](float sum) { return std::isnan(sum); }))
            multiply(rows, panels, arrays, false);
        for (Index i = 0; i < panels.size(); ++i)
            product_.finish(
                {panels.begin + i, rows, sums + i * Panels::widest, width_, arrays.stack});
    }

    void multiply(Range rows, Range panels, const Arrays& arrays, bool skips_zeros) const {
        static constexpr std::array<float, Tile::most_masked_terms> zeros{};
        Tile probe{.a = zeros.data(),
                   .b = arrays.other,
                   .leaf = Tile::most_masked_terms,
                   .resumes = true,
                   .out = arrays.probe};
        Tile tile{.a_row = pitch_,
                  .b = arrays.other,
                  .leaf = product_.leaf,
                  .stack = arrays.stack,
                  .stack_level = rows.size() * width_,
                  .out = arrays.sums,
                  .out_row = width_,
                  .repeats = rows.size()};
        Prefetcher prefetcher;
        for (Index number = 0; number < std::ssize(blocks_); ++number) {
            const TermBlock& block = blocks_[number];
            const bool is_last = number + 1 == std::ssize(blocks_);
            pack_other(panels, block.terms, arrays.other);
            prefetcher.reset_for_bursts(rows.size() + 1);
            const Range next = is_last ? panels_from(panels.end) : panels;
            for (Index panel = next.begin; panel < next.end; ++panel) {
                for_each_patch(
                    panel, blocks_[is_last ? 0 : number + 1].terms,
                    [&](Patch patch, Index) { prefetcher.add(product_.other.array, patch); });
            }
            for (Index panel = panels.begin; is_last && panel < panels.end; ++panel)
                product_.prefetch(panel, rows, prefetcher);
            const Index first = packed_row(number, rows.begin);
            tile.a = values_ + first * pitch_;
            tile.a_masks = skips_zeros ? masks_ + first : nullptr;
            tile.terms = probe.terms = block.terms.size();
            tile.resumes = block.resumes;
            // A leaf that pauses is written as if it were a whole sum.
            tile.subtree = block.pauses ? 0 : block.subtree;
            tile.last = block.pauses || is_last;
            if (is_last && !product_.bias.empty()) tile.column_bias = arrays.bias;
            tile.rectifies = is_last && product_.rectifies;
            kernels_.sparse(probe, prefetcher);
            kernels_.sparse(tile, prefetcher);
        }
    }

    const SparseProduct& product_;
    Range band_;
    const Kernels& kernels_;
    Index width_;  ///< of a row of the kernel
    std::vector<TermBlock> blocks_;
    Index pitch_;  ///< from one row of a block to the next
    float* values_;
    Index* masks_;
    Index task_panels_;
};

}  // namespace

void SparseProduct::run(const Kernels& kernels, Team& team, Scratch& shared) const {
    // The packed copy of the sparse factor stays small, even if that is a language model's logits.
    const Parts bands(divide_up(rows, row_unit),
                      divide_up(16 * kernels.cache_floats, row_unit * terms));
    for (Index band = 0; band < bands.size(); ++band)
        SparseMultiplier(*this, rows_of(bands[band], row_unit, {0, rows}), kernels, shared)
            .run(team);
}

}  // namespace ganglion
