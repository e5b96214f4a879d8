#include "backend/openmp/pixel_product.hpp"

#include "backend/openmp/group_tables.hpp"
#include "backend/openmp/tiler.hpp"

namespace ganglion {
namespace {

class PixelMultiplier {
public:
    PixelMultiplier(const PixelProduct& product, const Image& in, const Kernels& kernels,
                    Followers& followers)
        : product_(product),
          in_(in),
          kernels_(kernels),
          followers_(followers),
          is_depthwise_(product.depthwise_weights != nullptr),
          outputs_(product.out.channels() / (is_depthwise_ ? 1 : product.groups)),
          groups_(product.axes, product.out, pixels_in_a_group(), has_taller_tiles_within_lines()) {
    }

    void run(Team& team) const {
        const Index terms = product_.channels.size() * product_.area();
        const Index pixels = product_.out.size() / product_.out.channels();
        const Index groups = product_.out.channels() / outputs_;
        const auto& [rows, lines, columns] = product_.axes;
        const Index work = pixels * groups * round_up(outputs_, kernels_.lanes) *
                           (terms / (rows.output_step * lines.output_step * columns.output_step) +
                            stream_cost + followers_.cost());
        const Blocking blocking(
            {.row_groups = groups_.size(),
             .rows = pixels,
             .columns = outputs_,
             .terms = terms,
             .leaf = is_depthwise_ ? terms : product_.leaf,
             .most_terms = (product_.area() > 1 ? 3 : 1) * block_terms(kernels_),
             .least_columns = 64,
             .column_unit = kernels_.vectors * kernels_.lanes,
             .groups = groups},
            kernels_, team.threads_for(work));
        team.run(blocking.tasks(), work, [&](Index number, Scratch& scratch) {
            const ProductTask task = blocking.task(number);
            is_depthwise_ ? run_depthwise(task, scratch) : run_task(blocking, task, scratch);
        });
    }

private:
    /// Enough to make up for listing them, where a pixel is little work.
    Index pixels_in_a_group() const {
        const Index work = group_rows * product_.out.channels() *
                           (product_.channels.size() * product_.area() + stream_cost);
        return group_rows *
               std::clamp<Index>((kernels_.lanes << 15) / work, 1, PixelGroup::most / group_rows);
    }

    bool has_taller_tiles_within_lines() const {
        const Index vectors = Strips(kernels_, outputs_).vectors(0);
        const Index distance = product_.axes[2].input_step * in_.channels();
        return !is_depthwise_ &&
               kernels_.tiles(vectors, distance).tallest > kernels_.tiles(vectors, 0).tallest;
    }

    void run_task(const Blocking& blocking, const ProductTask& task, Scratch& scratch) const {
        const Strips strips(kernels_, task.columns.size());
        const Index blocks = blocking.blocks();
        const Index most_terms = blocking.terms(0).size();
        const Index packed_floats = most_terms * strips.padded();
        const Index outputs =
            task.groups.size() * task.row_groups.size() * groups_.most_pixels * strips.padded();
        float* const packed =
            scratch.floats(task.groups.size() * packed_floats + stack_levels(blocks) * outputs);
        const Range channels{task.groups.begin * outputs_ + task.columns.begin,
                             (task.groups.end - 1) * outputs_ + task.columns.end};
        const Index inputs = product_.in.channels() / product_.groups;
        GroupTables tables(product_, in_, most_terms, scratch);
        Tiler tiler(kernels_, blocks, outputs, packed + task.groups.size() * packed_floats);
        Tile tile{.b_term = strips.pitch(), .rectifies = product_.rectifies};
        for (Index block = 0; block < blocks; ++block) {
            const Range terms = blocking.terms(block);
            const bool is_last = block + 1 == blocks;
            const bool is_new = scratch.is_new(task.column_block * blocks + block);
            for (Index i = 0; is_new && i < task.groups.size(); ++i)
                product_.pack(task.groups.begin + i, terms, task.columns.begin, strips,
                              packed + i * packed_floats);
            tiler.start_block(block);
            for (Index number = task.row_groups.begin; number < task.row_groups.end; ++number) {
                const PixelGroup group = groups_[number];
                tables.list_rows(group, tile);
                tables.list_terms(group, terms, strips.pitch(), false, tile);
                tiler.expect(group.pixels.size(), strips, task.groups.size(), tile.row_distance());
                if (blocks == 1 && tables.is_streaming())
                    tiler.prefetcher.add(in_.data, tables.next_input());
                if (is_last && tables.is_streaming()) {
                    const Patch next = tables.next_output(channels);
                    tiler.prefetcher.add(product_.out.data, next);
                    followers_.prefetch(tiler.prefetcher, next);
                }
                tile.a += task.groups.begin * inputs;
                for (Index i = 0; i < task.groups.size(); ++i, tile.a += inputs) {
                    aim(tile, channels.begin + i * outputs_);
                    tile.b = packed + i * packed_floats;
                    tiler.cover(tile, group.pixels.size(), strips, terms.size() * strips.pitch());
                }
                if (is_last)
                    tables.for_each_patch(channels, [&](Patch patch) { followers_.take(patch); });
            }
        }
    }

    void run_depthwise(const ProductTask& task, Scratch& scratch) const {
        const Index area = product_.area();
        const Index pitch = round_up(task.columns.size(), kernels_.lanes);
        float* const packed = scratch.floats(area * pitch);
        if (scratch.is_new(task.column_block)) {
            std::fill_n(packed, area * pitch, 0.0F);
            kernels_.transpose(product_.depthwise_weights + task.columns.begin * area, area, packed,
                               pitch, task.columns.size(), area);
        }
        GroupTables tables(product_, in_, area, scratch);
        Tile tile{.b = packed, .columns = task.columns.size(), .rectifies = product_.rectifies};
        aim(tile, task.columns.begin);
        Prefetcher prefetcher;
        for (Index number = task.row_groups.begin; number < task.row_groups.end; ++number) {
            const PixelGroup group = groups_[number];
            tables.list_rows(group, tile);
            tables.list_terms(group, {0, area}, pitch, true, tile);
            tile.a += task.columns.begin;
            const Parts parts(group.pixels.size(), Kernels::most_lanewise_rows);
            prefetcher.reset_for_bursts(parts.size() * pitch / kernels_.lanes);
            const Patch next = tables.next_output(task.columns);
            if (tables.is_streaming()) {
                prefetcher.add(in_.data, tables.next_input());
                prefetcher.add(product_.out.data, next);
                followers_.prefetch(prefetcher, next);
            }
            for (Index part = 0; part < parts.size(); ++part) {
                tile.first_row = parts[part].begin;
                kernels_.lanewise[parts[part].size()](tile, prefetcher);
            }
            tables.for_each_patch(task.columns, [&](Patch patch) { followers_.take(patch); });
        }
    }

    void aim(Tile& tile, Index first_channel) const {
        tile.out = product_.out.data + first_channel;
        if (product_.bias != nullptr) tile.column_bias = product_.bias + first_channel;
    }

    const PixelProduct& product_;
    const Image& in_;
    const Kernels& kernels_;
    Followers& followers_;
    bool is_depthwise_;
    Index
        outputs_;  ///< the columns of one product: all channels if it is depthwise, else a group's
    PixelGroups groups_;
};

/// The pixels of a window that lie a multiple of 1 KiB apart would evict each other from L1, before
/// the next channel reads them. Such an image is copied with a cache line between its pixels.
Image spread_out(const PixelProduct& product, const Kernels& kernels, Team& team, Scratch& shared) {
    const Image& in = product.in;
    const Index channels = in.channels();
    if (channels % 256 != 0 || product.area() == 1 || product.depthwise_weights != nullptr)
        return in;
    Image spread = in;
    spread.box.channels.end += 16;
    spread.data = shared.floats(spread.size());
    team.split(in.size() / channels, channels * stream_cost, [&](Range pixels) {
        kernels.pack_rows(in.data + pixels.begin * channels, channels,
                          spread.data + pixels.begin * spread.channels(), spread.channels(),
                          pixels.size(), channels);
    });
    return spread;
}

}  // namespace

void PixelProduct::run(const Kernels& kernels, Team& team, Scratch& shared,
                       Followers& followers) const {
    const Image read = spread_out(*this, kernels, team, shared);
    PixelMultiplier(*this, read, kernels, followers).run(team);
}

}  // namespace ganglion
