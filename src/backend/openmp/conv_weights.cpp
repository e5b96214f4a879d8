// A convolution's weight gradient. A tile's rows are taps at equal distances in the input, its
// lanes are filters, and its terms are the pixels of one output row: one leaf.

#include "backend/openmp/lines.hpp"
#include "backend/openmp/openmp_backend.hpp"
#include "backend/openmp/strips.hpp"

namespace ganglion {
namespace {

class WeightGradient {
public:
    WeightGradient(const ConvWeightGradient& task, const Kernels& kernels)
        : task_(task),
          kernels_(kernels),
          filters_(task.delta.channels()),
          channels_(task.input.channels() / task.groups),
          taps_(task.window.area() * channels_),
          leaves_(divide_up(task.delta.samples, task.out.sample_grain)),
          strips_(kernels, task.groups, filters_ / task.groups, channels_),
          tap_distance_(channels_ == 1 ? task.window.columns.dilation * task.input.channels() : 1),
          groups_(list_tap_groups()),
          tap_blocks_(std::ssize(groups_), block_groups),
          filter_blocks_(std::ssize(strips_.list),
                         block_filters / (kernels.vectors * kernels.lanes)) {}

    void run(Team& team, Scratch& shared) {
        const Range rows = task_.out.rows;
        const Index work =
            rows.size() * task_.delta.row_stride() / filters_ * strips_.lanes * taps_;
        // If there are too few blocks to keep all threads busy, also split the rows into subtrees.
        const Index blocks = leaves_ * tap_blocks_.size() * filter_blocks_.size();
        const Index threads = team.threads_for(work);
        auto chunk = static_cast<Index>(std::bit_ceil<std::uint64_t>(rows.size()));
        while (threads > 1 && chunk > 1 && blocks * divide_up(rows.size(), chunk) < 4 * threads)
            chunk /= 2;
        const Index chunks = divide_up(rows.size(), chunk);

        const Index width = (taps_ + 1) * strips_.lanes;
        const bool direct = chunks == 1 && strips_.lanes == filters_;
        float* sums = direct ? task_.out.sums.get() : shared.floats(leaves_ * chunks * width);
        list_offsets(shared);
        team.run(blocks * chunks, work, [&](Index task, Scratch& scratch) {
            const Index part = task / blocks;
            const Index leaf = task % blocks % leaves_;
            const Index block = task % blocks / leaves_;
            run_block(intersect(Range{part * chunk, (part + 1) * chunk}.shifted(rows.begin), rows),
                      task_.out.leaf(leaf, task_.delta.samples),
                      tap_blocks_[block % tap_blocks_.size()],
                      filter_blocks_[block / tap_blocks_.size()],
                      sums + (leaf * chunks + part) * width, scratch);
        });
        float* out = task_.out.sums.get();
        for (Index leaf = 0; !direct && leaf < leaves_; ++leaf, sums += chunks * width) {
            join_arrays(kernels_, sums, chunks, width);
            for (Index tap = 0; tap <= taps_; ++tap) {
                for (const Strip& strip : strips_.list)
                    out = std::copy_n(sums + tap * strips_.lanes + strip.first_lane,
                                      strip.channels.size(), out);
            }
        }
    }

private:
    // A block's sums take up to 72 KiB for each level of the tree, and so stay in L2.
    static constexpr Index block_groups = 49;
    static constexpr Index block_filters = 64;

    /// The rows of one tile.
    struct TapGroup {
        Range taps;
        Index offset;  ///< of the first, from the start of a window
    };

    /// Cuts each run of evenly spaced taps into tiles. The last group is the bias.
    std::vector<TapGroup> list_tap_groups() const {
        const Sliding across = task_.window.columns;
        const bool whole_lines = channels_ == 1 || (task_.groups == 1 && across.dilation == 1);
        const Index positions = whole_lines ? across.kernel : 1;
        const Parts parts(positions * channels_,
                          strips_.tiles(strips_.most_vectors, tap_distance_).tallest);
        const std::vector<Index> offsets = window_offsets(task_.window, task_.input);
        std::vector<TapGroup> groups;
        for (Index position = 0; position < task_.window.area(); position += positions) {
            for (Index part = 0; part < parts.size(); ++part)
                groups.push_back({parts[part].shifted(position * channels_),
                                  offsets[position] + parts[part].begin * tap_distance_});
        }
        groups.push_back({{taps_, taps_ + 1}, 0});
        return groups;
    }

    /// Lists the input offset of each pixel of a leaf, followed by as many zero offsets for the
    /// bias's constant input.
    void list_offsets(Scratch& shared) {
        const Image& input = task_.input;
        const Index samples = task_.out.leaf(0, task_.delta.samples).size();
        const Index pixels = samples * task_.delta.row_pixels();
        Index* next = offsets_ = shared.offsets(2 * pixels);
        for (Index sample = 0; sample < samples; ++sample) {
            for (Index line = 0; line < task_.delta.lines.size(); ++line) {
                const Index start = sample * input.sample_stride() +
                                    line * task_.window.lines.stride * input.line_stride();
                for (Index column = 0; column < task_.delta.box.columns.size(); ++column)
                    *next++ = start + column * task_.window.columns.stride * input.channels();
            }
        }
        std::fill_n(zeros_ = next, pixels, 0);
    }

    void run_block(Range rows, Range samples, Range groups, Range strips, float* sums,
                   Scratch& scratch) const {
        static constexpr float one = 1;
        const Index levels = stack_levels(rows.size());
        float* const stack =
            scratch.floats(levels * groups.size() * groups_[0].taps.size() * block_filters);
        Tile tile{.a_row = tap_distance_, .b_term = filters_, .out_row = strips_.lanes};
        tile.terms = tile.leaf = samples.size() * task_.delta.row_pixels();
        Prefetcher prefetcher;
        for (Index row = rows.begin; row < rows.end; ++row) {
            const Pixel first = task_.delta.first_pixel(row, samples.begin);
            const float* delta = task_.delta.at(first);
            const float* input = task_.input.at(window_start(task_.window, first));
            prefetcher.reset(tile.terms * groups.size() * strips.size());
            if (row + 1 < rows.end)
                prefetcher.add(delta + task_.delta.row_stride(), tile.terms * filters_);
            tile.first_leaf = row - rows.begin;
            tile.last = row + 1 == rows.end;
            tile.stack = stack;
            for (const Strip& strip :
                 std::span(strips_.list).subspan(strips.begin, strips.size())) {
                tile.b = delta + strip.channels.begin;
                for (const auto& [taps, offset] :
                     std::span(groups_).subspan(groups.begin, groups.size())) {
                    const bool bias = taps.begin == taps_;
                    tile.a = bias ? &one : input + offset + strip.first_input;
                    tile.a_offsets = bias ? zeros_ : offsets_;
                    tile.out = sums + taps.begin * strips_.lanes + strip.first_lane;
                    prefetcher.serve(tile);
                    const Tiles& tiles = bias ? kernels_.tiles(strip.vectors, 0)
                                              : strips_.tiles(strip.vectors, tap_distance_);
                    tiles.with_rows[taps.size()](tile);
                    tile.stack += levels * taps.size() * strip.vectors * kernels_.lanes;
                }
            }
        }
    }

    const ConvWeightGradient& task_;
    const Kernels& kernels_;
    Index filters_;
    Index channels_;  ///< of a group
    Index taps_;
    Index leaves_;
    Strips strips_;
    Index tap_distance_;
    std::vector<TapGroup> groups_;
    Parts tap_blocks_;     ///< of the groups
    Parts filter_blocks_;  ///< of the strips
    Index* offsets_ = nullptr;
    Index* zeros_ = nullptr;
};

}  // namespace

void OpenmpBackend::compute(const ConvWeightGradient& task) {
    WeightGradient(task, kernels_).run(team_, shared_);
}

}  // namespace ganglion
