// A convolution's weight gradient. A tile's rows are taps, its lanes are filters, and its terms are
// pixels. A leaf is one row of the output.

#include "backend/openmp/input_slice.hpp"
#include "backend/openmp/openmp_backend.hpp"
#include "backend/openmp/padding.hpp"
#include "backend/openmp/pixel_product.hpp"
#include "backend/openmp/row_subtrees.hpp"
#include "backend/openmp/tiler.hpp"

namespace ganglion {
namespace {

class WeightGradient {
public:
    WeightGradient(const ConvWeightGradient& task, const Kernels& kernels)
        : task_(task),
          kernels_(kernels),
          area_(task.window.area()),
          channels_(task.input.channels() / task.groups),
          filters_(task.delta.channels() / task.groups),
          slices_(divide_up(channels_, line), lines_in_a_slice()),
          most_terms_(std::clamp<Index>(kernels.cache_floats / 4 / (channels_ + filters_),
                                        2 * block_terms(kernels), 8 * block_terms(kernels))),
          leaf_(task.out.leaf(0, task.delta.samples).size() * task.delta.row_pixels()) {}

    void run(Team& team, Scratch& shared) const {
        const Index taps = channels_ * area_;
        const Index work = task_.out.rows.size() * task_.delta.samples * task_.delta.row_pixels() *
                           task_.groups * round_up(filters_, kernels_.lanes) * (taps + stream_cost);
        const Index threads = team.threads_for(work);
        // Each further piece has sums of its own to write and to join. That costs little if it has
        // many terms, or if the sums are few.
        const Index least_terms = std::min<Index>(taps * filters_ / 32, 2048);
        const RowSubtrees pieces(task_, threads > 1 ? 6 * threads : 1,
                                 std::max<Index>(least_terms / leaf_, 1), shared);
        const PixelBlock block = first_block(pieces.rows(0), pieces.samples(0));
        const Index terms = terms_of(block);
        // The blocks are chosen here, and every task packs its own, even if it has only one.
        const Blocking blocking({.row_groups = slices_.size(),
                                 .rows = taps,
                                 .columns = filters_,
                                 .terms = std::max(pieces.rows(0).size() * leaf_, terms + 1),
                                 .leaf = terms,
                                 .most_terms = terms,
                                 .least_columns = 1,
                                 .column_unit = kernels_.vectors * kernels_.lanes,
                                 .groups = task_.groups,
                                 .copies = pieces.size()},
                                kernels_, threads);
        team.run(blocking.tasks(), work, [&](Index number, Scratch& scratch) {
            run_task(pieces, blocking.task(number), scratch);
        });
        pieces.join(kernels_, team);
    }

private:
    static constexpr Index line = 16;  ///< of the cache, in floats

    /// A slice of channels has whole tiles of taps. Up to two lines of channels are left together,
    /// since they may then need no packing.
    Index lines_in_a_slice() const { return area_ == 1 ? 3 : channels_ <= 2 * line ? 2 : 1; }
    Range channels_of(Index slice) const {
        return {slices_[slice].begin * line, std::min(slices_[slice].end * line, channels_)};
    }
    Index terms_of(const PixelBlock& block) const {
        return block.rows.size() * block.samples.size() * task_.delta.row_pixels();
    }

    PixelBlock first_block(Range rows, Range samples) const {
        const Index row_pixels = task_.delta.row_pixels();
        const Index fitting = most_terms_ / (samples.size() * row_pixels);
        if (fitting < rows.size()) rows.end = rows.begin + power_of_two_within(fitting);
        const Parts parts(samples.size(), std::max<Index>(most_terms_ / row_pixels, 1));
        return {rows, parts[0].shifted(samples.begin)};
    }

    /// What one task works with.
    struct Work {
        ProductTask task;
        Strips strips;
        float* sums;
        float* packed_delta;
        float* packed_input;
        InputSlice input;
        Tiler tiler;    ///< of the sum over rows
        Tiler pausing;  ///< for the parts of a leaf before its last, which wait in `sums`
        std::vector<Index> leaf_ends{};
        std::vector<Index> zeros{};
    };

    void run_task(const RowSubtrees& pieces, const ProductTask& task, Scratch& scratch) const {
        const Range rows = pieces.rows(task.copy);
        const Range samples = pieces.samples(task.copy);
        const PixelBlock first = first_block(rows, samples);
        const Index blocks = divide_up(rows.size(), first.rows.size());
        const Strips strips(kernels_, task.columns.size());
        const Index delta_floats = terms_of(first) * strips.padded();
        const Index input_floats =
            round_up(InputSlice::floats_for(task_, first, channels_of(0).size()), line);
        const Index taps = area_ * (channels_of(task.row_groups.end - 1).end -
                                    channels_of(task.row_groups.begin).begin);
        const Index outputs = task.groups.size() * (taps + 1) * strips.padded();
        float* const memory =
            scratch.floats(delta_floats + input_floats + stack_levels(blocks) * outputs);
        Work work{task,
                  strips,
                  pieces.sums(task.copy),
                  memory,
                  memory + delta_floats,
                  {task_, kernels_},
                  Tiler(kernels_, blocks, outputs, memory + delta_floats + input_floats),
                  Tiler(kernels_)};
        if (task_.sums_delta) work.zeros.resize(terms_of(first));
        for (Index number = 0; number < blocks; ++number) {
            work.tiler.start_block(number);
            PixelBlock block{intersect(first.rows.shifted(number * first.rows.size()), rows),
                             first.samples};
            for (; !block.samples.empty();
                 block.samples = intersect(block.samples.shifted(first.samples.size()), samples)) {
                Tiler& tiler = block.samples.end == samples.end ? work.tiler : work.pausing;
                tiler.expect(taps, strips, task.groups.size());
                prefetch_after(block, samples, tiler.prefetcher);
                for (Index group = task.groups.begin; group < task.groups.end; ++group)
                    multiply(work, tiler, group, block, block.samples.begin > samples.begin);
            }
        }
    }

    /// Asks for the next block's delta and newest inputs, if they are few enough for the cache.
    void prefetch_after(PixelBlock block, Range samples, Prefetcher& prefetcher) const {
        const Image& input = task_.input;
        const Image& delta = task_.delta;
        if (terms_of(block) * (input.channels() + delta.channels()) > kernels_.cache_floats / 2)
            return;
        if (block.samples.end < samples.end) {
            block.samples = block.samples.shifted(block.samples.size());
        } else {
            block.rows = block.rows.shifted(block.rows.size());
            block.samples = block.samples.shifted(samples.begin - block.samples.begin);
        }
        const auto add = [&](const Image& image, Range rows) {
            prefetcher.add(
                image.data,
                {image.offset(image.first_pixel(rows.begin, block.samples.begin)),
                 block.samples.size() * image.sample_stride(), rows.size(), image.row_stride()});
        };
        add(delta, block.rows);
        const Sliding& axis = task_.window.rows;
        add(input, {axis.inputs(block.rows.begin - 1).end, axis.inputs(block.rows).end});
    }

    /// The delta of a block, as the terms of a tile. It is packed if the tiles read it many times
    /// or if it has gaps. Returns the distance between its strips.
    Index load_delta(Work& work, Index first_filter, const PixelBlock& block, Tile& tile) const {
        const Image& delta = task_.delta;
        tile.b = delta.at(delta.first_pixel(block.rows.begin, block.samples.begin)) + first_filter;
        tile.b_term = delta.channels();
        const bool has_gaps = block.rows.size() > 1 && block.samples.size() < delta.samples;
        const bool is_narrow = delta.channels() <= std::max<Index>(2 * line, work.strips.pitch());
        if (!has_gaps && (is_narrow || channels_ * area_ <= 32)) return Tiler::unpacked;
        const Index pitch = work.strips.pitch();
        for (Index row = 0; row < block.rows.size(); ++row)
            pack_strips(kernels_, work.strips, tile.b + row * delta.row_stride(), delta.channels(),
                        tile.leaf, work.packed_delta + row * tile.leaf * pitch, tile.terms);
        tile.b = work.packed_delta;
        tile.b_term = pitch;
        return tile.terms * pitch;
    }

    void multiply(Work& work, Tiler& tiler, Index group, const PixelBlock& block,
                  bool resumes) const {
        const Index first_filter = group * filters_ + work.task.columns.begin;
        const Index all_filters = task_.delta.channels();
        Tile all{.terms = terms_of(block),
                 .leaf = block.samples.size() * task_.delta.row_pixels(),
                 .resumes = resumes};
        const Index strip_distance = load_delta(work, first_filter, block, all);
        // The taps of one row of the kernel skip the same rows of padding. If they are too few to
        // fill tiles, all taps go together.
        const Sliding& axis = task_.window.rows;
        const Index kernel_rows =
            area_ / axis.kernel * channels_of(0).size() >= 12 ? axis.kernel : 1;
        for (Index slice = work.task.row_groups.begin; slice < work.task.row_groups.end; ++slice) {
            const Range channels = channels_of(slice);
            InputSlice& input = work.input;
            input.load(block, channels.shifted(group * channels_), kernel_rows < axis.kernel,
                       work.packed_input);
            const Index taps = std::ssize(input.taps) / kernel_rows;
            for (Index y = 0; y < kernel_rows; ++y) {
                const Index* const offsets = &input.taps[y * taps];
                const bool has_no_gaps = offsets[taps - 1] - offsets[0] == taps - 1;
                Tile tile = all;
                tile.a = input.first + (has_no_gaps ? offsets[0] : 0);
                tile.a_row = 1;
                tile.a_rows = has_no_gaps ? nullptr : offsets;
                tile.a_offsets = input.pixels.data();
                tile.out = work.sums + channels.begin * all_filters + first_filter;
                tile.out_rows = &input.sums[y * taps];
                if (kernel_rows == axis.kernel) skip_padding(work, block, y, tile);
                tiler.cover(tile, taps, work.strips, strip_distance);
            }
        }
        if (work.task.row_groups.begin > 0) return;
        all.out = work.sums + channels_ * area_ * all_filters + first_filter;
        if (!task_.sums_delta) {
            std::fill_n(all.out, work.task.columns.size(), 0.0F);
            return;
        }
        static constexpr float one = 1;
        all.a = &one;
        all.a_offsets = work.zeros.data();
        tiler.cover(all, 1, work.strips, strip_distance);
    }

    /// Empties the leaves for which row `y` of the kernel reads padding.
    void skip_padding(Work& work, const PixelBlock& block, Index y, Tile& tile) const {
        const Sliding& axis = task_.window.rows;
        const Range rows =
            held_among(axis.first_input(block.rows.begin) + y * axis.dilation, axis.stride,
                       block.rows.size(), intersect(task_.unpadded.rows, task_.input.box.rows));
        if (rows.size() == block.rows.size()) return;
        work.leaf_ends.assign(rows.begin, 0);
        for (Index row = 1; row <= rows.size(); ++row) work.leaf_ends.push_back(row * tile.leaf);
        tile.leaf_ends = work.leaf_ends.data();
        tile.terms = rows.size() * tile.leaf;
        tile.a_offsets += rows.begin * tile.leaf;
        tile.b += rows.begin * tile.leaf * tile.b_term;
    }

    const ConvWeightGradient& task_;
    const Kernels& kernels_;
    Index area_;
    Index channels_;  ///< of a group
    Index filters_;   ///< of a group
    Parts slices_;    ///< of the channels, in cache lines
    Index most_terms_;
    Index leaf_;  ///< the terms of the longest
};

bool has_window_of_only_padding(const SlidingWindow& window, const Region& out,
                                const Region& held) {
    return std::ranges::any_of(
        axes_of(TapAxis::forward, window, out, held),
        [](const TapAxis& axis) { return std::ranges::count(axis.runs, 0, &TapRun::taps) > 0; });
}

}  // namespace

void OpenmpBackend::compute(const ConvWeightGradient& task) {
    const auto sum = [&](const ConvWeightGradient& each) {
        if (is_depthwise(each.groups, each.input, each.delta, each.window))
            return depthwise_weight_gradient(each, kernels_, team_, shared_);
        WeightGradient(each, kernels_).run(team_, shared_);
    };
    const Region out = task.delta.region().with_rows(task.out.rows);
    WindowedImage input(task.input, task.unpadded, task.window.inputs(out));
    // The sums show whether the delta is finite, provided that all of it goes into them.
    if (!has_window_of_only_padding(task.window, out, input.held)) {
        sum(task);
        if (!input.has_padding() || are_finite(task.out.sums, task.out.count, team_)) return;
    }
    input.write_out_padding();
    sum({task.window, input.image, task.delta, task.out, task.groups, no_padding, task.sums_delta});
}

void OpenmpBackend::compute(const ConvGradientCopy& task) {
    // The rows of a block are first put in the weights' order, so that it is transposed whole.
    constexpr Index width = 64;
    const Index taps = task.channels * task.area;
    const Index strips = divide_up(task.filters, width);
    const Parts slices(task.channels, divide_up(128, task.area));
    const auto copy_block = [&](Index block, Scratch& scratch) {
        const Range channels = slices[block % slices.size()];
        const Index first = block / slices.size() * width;
        const Index filters = std::min(width, task.filters - first);
        float* const ordered = scratch.floats(channels.size() * task.area * width);
        for (Index position = 0; position < task.area; ++position)
            kernels_.pack_rows(
                task.sums + (position * task.channels + channels.begin) * task.filters + first,
                task.filters, ordered + position * width, task.area * width, channels.size(),
                filters);
        kernels_.transpose(ordered, width, task.weights + first * taps + channels.begin * task.area,
                           taps, channels.size() * task.area, filters);
    };
    team_.run(strips * slices.size(), taps * task.filters * 2 * stream_cost, copy_block);
    if (task.bias != nullptr)
        std::copy_n(task.sums + taps * task.filters, task.filters, task.bias.get());
}

}  // namespace ganglion
