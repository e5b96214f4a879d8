#include "backend/openmp/wide_product.hpp"

#include <numeric>

#include "backend/openmp/tiler.hpp"

namespace ganglion {
namespace {

class WideMultiplier {
public:
    WideMultiplier(const WideProduct& product, const Kernels& kernels, Index threads,
                   Followers& followers)
        : product_(product),
          panels_(product.panels),
          kernels_(kernels),
          followers_(followers),
          rows_(product.transposed ? panels_.shape.columns : panels_.shape.rows),
          tile_groups_(divide_up(rows_, tile_rows), rows_in_a_group(threads) / tile_rows) {}

    void run(Team& team) const {
        const Index work = rows_ * round_up(product_.samples, kernels_.lanes) *
                           (product_.terms.size() + followers_.cost());
        const Blocking blocking(
            {.row_groups = product_.transposed ? panels_.count : tile_groups_.size(),
             .rows = rows_,
             .columns = product_.samples,
             .terms = product_.terms.size(),
             .leaf = product_.leaf,
             .most_terms = block_terms(kernels_),
             .least_columns = product_.transposed ? 256 : 128,
             .column_unit = kernels_.vectors * kernels_.lanes},
            kernels_, team.threads_for(work));
        team.run(blocking.tasks(), work, [&](Index number, Scratch& scratch) {
            run_task(blocking, blocking.task(number), scratch);
        });
    }

private:
    /// A call of a tile prefetches from one run of memory, and the next group has a run in each
    /// panel of its block. At a small batch, only more rows give enough calls for all of them.
    /// But a group does not grow past one thread's share of the rows.
    Index rows_in_a_group(Index threads) const {
        const Strips strips(kernels_, product_.samples);
        const Index tallest = kernels_.tiles(strips.vectors(0), panels_.width).tallest;
        const Index terms = std::min(block_terms(kernels_), product_.terms.size());
        const Index runs = divide_up(terms, panels_.width) + 2;  // and the output and a follower's
        const Index wanted = divide_up(runs * tallest, group_rows * strips.size());
        return group_rows * std::clamp<Index>(rows_ / (threads * group_rows), 1, wanted);
    }

    /// Transposed, a group of rows is a panel.
    Range rows_of(Index group) const {
        if (product_.transposed) return panels_.columns(group);
        const Range tiles = tile_groups_[group];
        return {tiles.begin * tile_rows, std::min(tiles.end * tile_rows, rows_)};
    }

    /// The weights of a group of rows for some terms, in whole rows of panels.
    Patch weights_of(Index group, Range terms) const {
        const Index width = panels_.width;
        if (product_.transposed)
            return {panels_.offset(group, product_.terms.begin + terms.begin),
                    terms.size() * width};
        const Range rows = rows_of(group);
        return {panels_.offset(terms.begin / width, rows.begin), rows.size() * width,
                divide_up(terms.end, width) - terms.begin / width, panels_.offset(1, 0)};
    }

    Patch output_of(Index group, Range samples) const {
        const Range rows = rows_of(group);
        return {rows.begin * product_.samples + samples.begin, samples.size(), rows.size(),
                product_.samples};
    }

    /// Where each term's weight lies in its row.
    void list_offsets(Range terms, Index* offsets) const {
        if (product_.transposed) return std::iota(offsets, offsets + terms.size(), 0);
        for (Index panel = terms.begin / panels_.width; panel * panels_.width < terms.end;
             ++panel) {
            const Range own = intersect(panels_.columns(panel), terms);
            std::iota(offsets + own.begin - terms.begin, offsets + own.end - terms.begin,
                      panels_.offset(panel, 0) + own.begin % panels_.width);
        }
    }

    void run_task(const Blocking& blocking, const ProductTask& task, Scratch& scratch) const {
        const Range groups = task.row_groups;
        const Strips strips(kernels_, task.columns.size());
        const Index blocks = blocking.blocks();
        const Index most_terms = blocking.terms(0).size();
        // Rows that are an odd number of cache lines apart do not compete for sets of the cache.
        const Index turned_row = round_up(most_terms, 32) + 16;
        const Index turned_floats = product_.transposed ? panels_.width * turned_row : 0;
        const Index rows = rows_of(groups.end - 1).end - rows_of(groups.begin).begin;
        float* const packed = scratch.floats(
            (most_terms + stack_levels(blocks) * rows) * strips.padded() + turned_floats);
        float* const turned = packed + most_terms * strips.padded();
        Index* const offsets = scratch.offsets(most_terms);
        Tiler tiler(kernels_, blocks, rows * strips.padded(), turned + turned_floats);
        Tile tile{.a_row = product_.transposed ? turned_row : panels_.width,
                  .a_offsets = offsets,
                  .b = packed,
                  .b_term = strips.pitch(),
                  .leaf = product_.leaf,
                  .out_row = product_.samples,
                  .rectifies = product_.rectifies};
        for (Index block = 0; block < blocks; ++block) {
            const Range terms = blocking.terms(block);
            if (scratch.is_new(task.column_block * blocks + block)) {
                pack_strips(kernels_, strips,
                            product_.values + terms.begin * product_.samples + task.columns.begin,
                            product_.samples, terms.size(), packed);
                list_offsets(terms, offsets);
            }
            tile.terms = terms.size();
            tiler.start_block(block);
            for (Index group = groups.begin; group < groups.end; ++group) {
                const Range own = rows_of(group);
                const Patch output = output_of(group, task.columns);
                tiler.expect(own.size(), strips, 1, tile.row_distance());
                plan_prefetch(blocking, task, group, block, tiler.prefetcher);
                tile.a = product_.transposed ? turned : product_.weights + own.begin * tile.a_row;
                if (product_.transposed)
                    kernels_.transpose(product_.weights + weights_of(group, terms).first,
                                       panels_.width, turned, turned_row, terms.size(), own.size());
                tile.out = product_.out + output.first;
                if (product_.bias != nullptr) tile.row_bias = product_.bias + own.begin;
                tiler.cover(tile, own.size(), strips, terms.size() * strips.pitch());
                if (block + 1 == blocks) followers_.take(output);
            }
        }
    }

    /// Asks for the weights and the output of the group that comes next.
    void plan_prefetch(const Blocking& blocking, const ProductTask& task, Index group, Index block,
                       Prefetcher& prefetcher) const {
        const Index last = blocking.blocks() - 1;
        if (block == last) followers_.prefetch(prefetcher, output_of(group, task.columns));
        if (++group == task.row_groups.end) {
            // After the last block, the thread's next task usually has the following rows.
            if (block < last) group = task.row_groups.begin;
            block = block < last ? block + 1 : 0;
        }
        if (group == (product_.transposed ? panels_.count : tile_groups_.size())) return;
        prefetcher.add(product_.weights, weights_of(group, blocking.terms(block)));
        if (block == last) prefetcher.add(product_.out, output_of(group, task.columns));
    }

    const WideProduct& product_;
    const Panels& panels_;
    const Kernels& kernels_;
    Followers& followers_;
    Index rows_;
    Parts tile_groups_;
};

}  // namespace

void WideProduct::run(const Kernels& kernels, Team& team, Followers& followers) const {
    WideMultiplier(*this, kernels, team.size(), followers).run(team);
}

}  // namespace ganglion
