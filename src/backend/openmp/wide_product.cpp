#include "backend/openmp/wide_product.hpp"

#include <utility>

#include "backend/openmp/blocking.hpp"

namespace ganglion {
namespace {

/// The samples are cut into strips one tile wide. A task takes a chunk of rows for a few strips,
/// and goes through the terms in blocks. A block's weights and one strip of its values, the next of
/// each, and the task's unfinished sums take under 1 MiB together, and so stay in L2.
class WideMultiplier {
public:
    WideMultiplier(const WideProduct& product, const Kernels& kernels)
        : product_(product),
          panels_(product.panels),
          kernels_(kernels),
          terms_(product.terms.size()),
          padded_(round_up(product.samples, kernels.lanes)),
          strips_(padded_ / kernels.lanes, kernels.vectors),
          block_(std::max<Index>(block_terms / product.leaf, 1) * product.leaf),
          values_(product.values) {}

    void run(Team& team, Scratch& shared) {
        const Index rows = product_.transposed ? panels_.shape.columns : panels_.shape.rows;
        const Index work = rows * terms_ * padded_;
        const Index threads = team.threads_for(work);
        // If a block of all the weights fits the cache, a task takes every row for one strip, and
        // packs that strip itself. No values then pass between the threads' caches.
        packs_in_task_ = strips_.size() >= 2 * threads && rows * block_at(0).size() <= 1 << 17;
        if (!packs_in_task_ && (strips_.size() > 1 || padded_ != product_.samples))
            pack_all(team, shared);
        const Parts groups(strips_.size(),
                           packs_in_task_ ? 1 : most_samples / (kernels_.vectors * kernels_.lanes));
        // Rows go in whole panels or whole tiles.
        const Index unit = product_.transposed ? panels_.width : 6;
        const Index units = divide_up(rows, unit);
        const Index most_units = std::min(product_.transposed ? 2 : 96 / unit,
                                          divide_up(units * groups.size(), threads));
        const Parts chunks(units, packs_in_task_ ? units : most_units);
        team.run(groups.size() * chunks.size(), work, [&](Index task, Scratch& scratch) {
            const Range own = chunks[task % chunks.size()];
            run_task({own.begin * unit, std::min(own.end * unit, rows)},
                     groups[task / chunks.size()], scratch);
        });
    }

private:
    static constexpr Index most_samples = 128;
    static constexpr Index block_terms = 256;

    /// What a task's blocks share.
    struct Task {
        Range rows;
        Range strips;
        Index levels;
        float* sums;  ///< of its first row and sample
        Tile tile{};
        Prefetcher prefetcher{};
    };

    Range samples_of(Index strip) const {
        return {strips_[strip].begin * kernels_.lanes, strips_[strip].end * kernels_.lanes};
    }
    Range block_at(Index first) const { return {first, std::min(first + block_, terms_)}; }
    const float* values_at(Index strip, Index term) const {
        return values_ + samples_of(strip).begin * terms_ + term * samples_of(strip).size();
    }
    Index weight_at(Index row, Index term) const {
        const MatrixOrder order{panels_.width, panels_.offset(1, 0)};
        return product_.transposed ? order.at(product_.terms.begin + term, row)
                                   : order.at(row, term);
    }

    /// Copies some terms of a strip together, as [term][the strip's samples].
    void pack(Range terms, Index strip, float* to) const {
        const Range samples = samples_of(strip);
        kernels_.pack_rows(product_.values + terms.begin * product_.samples + samples.begin,
                           product_.samples, to, samples.size(), terms.size(),
                           std::min(samples.end, product_.samples) - samples.begin);
    }

    void pack_all(Team& team, Scratch& shared) {
        float* const packed = shared.floats(terms_ * padded_);
        values_ = packed;
        team.split(terms_, padded_ * stream_cost, [&](Range part) {
            for (Index first = part.begin; first < part.end; first += 16) {
                for (Index strip = 0; strip < strips_.size(); ++strip)
                    pack({first, std::min(first + 16, part.end)}, strip,
                         packed + (values_at(strip, first) - values_));
            }
        });
    }

    /// Where each term's weight lies, from that of term 0 in the same row.
    void list_offsets(Range block, Index* offsets) const {
        const Index step = product_.transposed ? panels_.width : 1;
        for (Index term = block.begin; term < block.end;) {
            const Index end = product_.transposed
                                  ? block.end
                                  : std::min(round_up(term + 1, panels_.width), block.end);
            for (Index offset = weight_at(0, term) - weight_at(0, 0); term < end;
                 ++term, offset += step)
                *offsets++ = offset;
        }
    }

    /// Asks for the weights of the next block, or else for the first of the next chunk.
    void plan_prefetch(Task& task, Range block) const {
        Prefetcher& prefetcher = task.prefetcher;
        Range rows = task.rows;
        const Index tiles =
            rows.size() / kernels_.tiles(strips_.largest(), task.tile.a_row).tallest;
        prefetcher.reset(task.strips.size() *
                         std::max<Index>(tiles - tiles_that_fetch_values(), 1) * block.size());
        const Range next = block_at(block.end < terms_ ? block.end : 0);
        if (block.end == terms_) rows = rows.shifted(rows.size());
        const Range neurons =
            intersect(product_.transposed ? next.shifted(product_.terms.begin) : rows,
                      {0, panels_.shape.rows});
        const Range columns =
            intersect(product_.transposed ? rows : next, {0, panels_.shape.columns});
        for (Index panel = columns.begin / panels_.width; panel * panels_.width < columns.end;
             ++panel)
            prefetcher.add(product_.weights + panels_.offset(panel, neurons.begin),
                           neurons.size() * panels_.width);
    }

    void run_task(Range rows, Range strips, Scratch& scratch) const {
        const Range samples{samples_of(strips.begin).begin, samples_of(strips.end - 1).end};
        const Index levels = stack_levels(divide_up(terms_, product_.leaf));
        const Index floats = rows.size() * samples.size();
        float* const stack = scratch.floats(
            (1 + levels) * floats + (packs_in_task_ ? block_at(0).size() * samples.size() : 0));
        float* const packed = stack + (1 + levels) * floats;
        float* const out = product_.out + rows.begin * product_.samples + samples.begin;
        const bool direct = samples.end <= product_.samples;
        Index* const offsets = scratch.offsets(block_at(0).size());
        Task task{rows, strips, levels, direct ? out : stack + levels * floats};
        task.tile = {.a_row = product_.transposed ? 1 : panels_.width,
                     .a_offsets = offsets,
                     .leaf = product_.leaf,
                     .out_row = direct ? product_.samples : samples.size()};
        for (Range block = block_at(0); !block.empty(); block = block_at(block.end)) {
            list_offsets(block, offsets);
            plan_prefetch(task, block);
            task.tile.terms = block.size();
            task.tile.first_leaf = block.begin / product_.leaf;
            task.tile.last = block.end == terms_;
            task.tile.stack = stack;
            for (Index strip = strips.begin; strip < strips.end; ++strip) {
                if (packs_in_task_) pack(block, strip, packed);
                task.tile.b = packs_in_task_ ? packed : values_at(strip, block.begin);
                run_strip(task, strip, block);
            }
        }
        const Index real = intersect(samples, {0, product_.samples}).size();
        for (Index row = 0; row < rows.size(); ++row) {
            const std::span values(out + row * product_.samples, real);
            if (!direct) std::copy_n(task.sums + row * samples.size(), real, values.data());
            product_.finish(rows.begin + row, values);
        }
    }

    /// The first tiles of a strip fetch the next strip's values, at half a line a term.
    Index tiles_that_fetch_values() const {
        return strips_.size() > 1 && !packs_in_task_ ? strips_.largest() * kernels_.lanes / 8 : 0;
    }

    void run_strip(Task& task, Index strip, Range block) const {
        Tile& tile = task.tile;
        tile.b_term = samples_of(strip).size();
        const Tiles& tiles = kernels_.tiles(strips_[strip].size(), tile.a_row);
        const float* next = strip + 1 < task.strips.end
                                ? values_at(strip + 1, block.begin)
                                : values_at(task.strips.begin, tile.last ? 0 : block.end);
        float* const sums =
            task.sums + samples_of(strip).begin - samples_of(task.strips.begin).begin;
        Index fetching = tiles_that_fetch_values();
        // A tile's rows must lie at equal distances, so transposed ones stay within a panel.
        const Index step = product_.transposed ? panels_.width : task.rows.size();
        for (Index first = task.rows.begin; first < task.rows.end; first += step) {
            const Parts parts(std::min(step, task.rows.end - first), tiles.tallest);
            const float* const weights = product_.weights + weight_at(first, 0);
            for (Index part = 0; part < parts.size(); ++part) {
                const Range own = parts[part];
                tile.a = weights + own.begin * tile.a_row;
                tile.out = sums + (first + own.begin - task.rows.begin) * tile.out_row;
                if (fetching-- > 0) {
                    tile.prefetch =
                        reinterpret_cast<const char*>(std::exchange(next, next + 8 * tile.terms));
                    tile.prefetch_step = 32;
                } else {
                    task.prefetcher.serve(tile);
                }
                tiles.with_rows[own.size()](tile);
                tile.stack += task.levels * own.size() * tile.b_term;
            }
        }
    }

    const WideProduct& product_;
    const Panels& panels_;
    const Kernels& kernels_;
    Index terms_;
    Index padded_;
    Parts strips_;
    Index block_;  ///< whole leaves of terms
    bool packs_in_task_ = false;
    const float* values_;
};

}  // namespace

void WideProduct::run(const Kernels& kernels, Team& team, Scratch& shared) const {
    WideMultiplier(*this, kernels).run(team, shared);
}

}  // namespace ganglion
