#include "backend/openmp/wide_product.hpp"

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
          block_(std::max<Index>((padded_ > 64 ? 512 : 256) / product.leaf, 1) * product.leaf),
          values_(product.values) {}

    void run(Team& team, Scratch& shared) {
        if (strips_.size() > 1 || padded_ != product_.samples) pack(team, shared);
        const Index rows = product_.transposed ? panels_.shape.columns : panels_.shape.rows;
        const Index work = rows * terms_ * padded_;
        const Index threads = team.threads_for(work);
        const Parts groups(strips_.size(), most_samples / (kernels_.vectors * kernels_.lanes));
        // Rows go in whole panels or whole tiles.
        const Index unit = product_.transposed ? panels_.width : 6;
        const Index units = divide_up(rows, unit);
        const Parts chunks(units, std::min(product_.transposed ? 2 : 96 / unit,
                                           divide_up(units * groups.size(), threads)));
        team.run(groups.size() * chunks.size(), work, [&](Index task, Scratch& scratch) {
            const Range own = chunks[task % chunks.size()];
            run_task({own.begin * unit, std::min(own.end * unit, rows)},
                     groups[task / chunks.size()], scratch);
        });
    }

private:
    static constexpr Index most_samples = 256;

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

    /// Repacks the values as [strip][term][the strip's samples].
    void pack(Team& team, Scratch& shared) {
        float* packed = shared.floats(terms_ * padded_);
        team.split(terms_, padded_ * stream_cost, [&](Range part) {
            for (Index first = part.begin; first < part.end; first += 16) {
                for (Index strip = 0; strip < strips_.size(); ++strip) {
                    const Range samples = samples_of(strip);
                    const Index real = std::min(samples.end, product_.samples) - samples.begin;
                    for (Index term = first; term < std::min(first + 16, part.end); ++term) {
                        float* row = packed + samples.begin * terms_ + term * samples.size();
                        std::copy_n(product_.values + term * product_.samples + samples.begin, real,
                                    row);
                        std::fill(row + real, row + samples.size(), 0.0F);
                    }
                }
            }
        });
        values_ = packed;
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
    void plan_prefetch(Prefetcher& prefetcher, Range rows, Range block) const {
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
        float* const sums = scratch.floats((1 + levels) * rows.size() * samples.size());
        Index* const offsets = scratch.offsets(block_at(0).size());
        Tile tile{.a_row = product_.transposed ? 1 : panels_.width,
                  .a_offsets = offsets,
                  .leaf = product_.leaf,
                  .out_row = samples.size()};
        const Index tallest = kernels_.tiles(strips_.largest(), tile.a_row).tallest;
        // The first tiles of a strip fetch the next strip's values, which have a line for each
        // vector.
        const Index for_values = strips_.size() > 1 ? strips_.largest() * kernels_.lanes / 16 : 0;
        Prefetcher prefetcher;
        for (Range block = block_at(0); !block.empty(); block = block_at(block.end)) {
            list_offsets(block, offsets);
            prefetcher.reset(strips.size() *
                             std::max<Index>(rows.size() / tallest - for_values, 1) * block.size());
            plan_prefetch(prefetcher, rows, block);
            tile.terms = block.size();
            tile.first_leaf = block.begin / product_.leaf;
            tile.last = block.end == terms_;
            tile.stack = sums + rows.size() * samples.size();
            for (Index strip = strips.begin; strip < strips.end; ++strip) {
                const float* next = strip + 1 < strips.end
                                        ? values_at(strip + 1, block.begin)
                                        : values_at(strips.begin, tile.last ? 0 : block.end);
                tile.b = values_at(strip, block.begin);
                tile.b_term = samples_of(strip).size();
                Index count = 0;
                for_each_tile(rows, kernels_.tiles(strips_[strip].size(), tile.a_row),
                              [&](Range own, const float* weights, auto multiply) {
                                  tile.a = weights;
                                  tile.out = sums + (own.begin - rows.begin) * samples.size() +
                                             samples_of(strip).begin - samples.begin;
                                  if (count < for_values) {
                                      tile.prefetch = reinterpret_cast<const char*>(
                                          next + 16 * tile.terms * count++);
                                      tile.prefetch_step = 64;
                                  } else {
                                      prefetcher.serve(tile);
                                  }
                                  multiply(tile);
                                  tile.stack += levels * own.size() * tile.b_term;
                              });
            }
        }
        const Range real = intersect(samples, {0, product_.samples});
        for (Index row = rows.begin; row < rows.end; ++row)
            product_.finish(row, real, sums + (row - rows.begin) * samples.size());
    }

    /// Calls body(rows, their first weight, kernel). A tile's rows must lie at equal distances, so
    /// a transposed one stays within a panel.
    template <class Body>
    void for_each_tile(Range rows, const Tiles& tiles, Body body) const {
        const Index step = product_.transposed ? panels_.width : rows.size();
        for (Index first = rows.begin; first < rows.end; first += step) {
            const Parts parts(std::min(step, rows.end - first), tiles.tallest);
            const float* weights = product_.weights + weight_at(first, 0);
            for (Index part = 0; part < parts.size(); ++part) {
                const Range own = parts[part];
                body(own.shifted(first),
                     weights + own.begin * (product_.transposed ? 1 : panels_.width),
                     tiles.with_rows[own.size()]);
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
    const float* values_;
};

}  // namespace

void WideProduct::run(const Kernels& kernels, Team& team, Scratch& shared) const {
    WideMultiplier(*this, kernels).run(team, shared);
}

}  // namespace ganglion
