// A convolution's weight gradient. A tile's rows are taps that lie side by side in the input, its
// lanes are filters, and its terms are the pixels of one output row: one leaf.

#include "backend/openmp/lines.hpp"
#include "backend/openmp/openmp_backend.hpp"

namespace ganglion {
namespace {

class WeightGradient {
public:
    WeightGradient(const ConvWeightGradient& task, const Kernels& kernels)
        : task_(task),
          kernels_(kernels),
          filters_(task.delta.channels()),
          padded_(round_up(filters_, kernels.lanes)),
          row_taps_(task.window.kernel.columns * task.input.channels()),
          taps_(task.window.kernel.rows * row_taps_),
          leaves_(divide_up(task.delta.samples, task.out.sample_grain)),
          strips_(padded_ / kernels.lanes, kernels.vectors),
          groups_(row_taps_, kernels.tiles(strips_.largest(), 1).tallest),
          tap_blocks_(task.window.kernel.rows * groups_.size() + 1, block_groups),
          filter_blocks_(strips_.size(), block_filters / (kernels.vectors * kernels.lanes)) {}

    void run(Team& team, Scratch& shared) {
        const Range rows = task_.out.rows;
        const Index work = rows.size() * task_.delta.row_stride() / filters_ * padded_ * taps_;
        // If there are too few blocks to keep all threads busy, also split the rows into subtrees.
        const Index blocks = leaves_ * tap_blocks_.size() * filter_blocks_.size();
        const Index threads = team.threads_for(work);
        auto chunk = static_cast<Index>(std::bit_ceil<std::uint64_t>(rows.size()));
        while (threads > 1 && chunk > 1 && blocks * (rows.size() / chunk) < 4 * threads) chunk /= 2;
        const Index chunks = divide_up(rows.size(), chunk);

        const Index width = (taps_ + 1) * padded_;
        float* sums = shared.floats(leaves_ * chunks * width);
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
        float* out = task_.out.sums.data();
        for (Index leaf = 0; leaf < leaves_; ++leaf, sums += chunks * width) {
            join_arrays(kernels_, sums, chunks, width);
            for (Index tap = 0; tap <= taps_; ++tap)
                out = std::copy_n(sums + tap * padded_, filters_, out);
        }
    }

private:
    // A block's sums take up to 72 KiB for each level of the tree, and so stay in L2.
    static constexpr Index block_groups = 49;
    static constexpr Index block_filters = 64;

    /// Lists the input offset of each pixel of a leaf, followed by as many zero offsets for the
    /// bias's constant input.
    void list_offsets(Scratch& shared) {
        const Index columns = task_.delta.box.columns.size();
        const Index samples = task_.out.leaf(0, task_.delta.samples).size();
        Index* next = offsets_ = shared.offsets(2 * samples * columns);
        for (Index sample = 0; sample < samples; ++sample) {
            for (Index column = 0; column < columns; ++column)
                *next++ = sample * task_.input.sample_stride() +
                          column * task_.window.stride.columns * task_.input.channels();
        }
        std::fill_n(zeros_ = next, samples * columns, 0);
    }

    void run_block(Range rows, Range samples, Range groups, Range strips, float* sums,
                   Scratch& scratch) const {
        static constexpr float one = 1;
        const Index levels = stack_levels(rows.size());
        float* const stack =
            scratch.floats(levels * groups.size() * groups_.largest() * block_filters);
        Tile tile{.a_row = 1, .b_term = filters_, .out_row = padded_};
        tile.terms = tile.leaf = samples.size() * task_.delta.box.columns.size();
        Prefetcher prefetcher;
        for (Index row = rows.begin; row < rows.end; ++row) {
            const float* delta = task_.delta.at(row, samples.begin, 0);
            const float* top = task_.input.at(Sliding::down(task_.window).first_input(row),
                                              samples.begin, -task_.window.padding.columns);
            prefetcher.reset(tile.terms * filters_, tile.terms * groups.size() * strips.size());
            if (row + 1 < rows.end) prefetcher.add(delta + task_.delta.row_stride());
            tile.first_leaf = row - rows.begin;
            tile.last = row + 1 == rows.end;
            tile.stack = stack;
            for (Index strip = strips.begin; strip < strips.end; ++strip) {
                const Range vectors = strips_[strip];
                tile.b = delta + vectors.begin * kernels_.lanes;
                for (Index group = groups.begin; group < groups.end; ++group) {
                    const Index y = group / groups_.size();
                    const bool bias = y == task_.window.kernel.rows;
                    const Range taps = bias ? Range{0, 1} : groups_[group % groups_.size()];
                    tile.a = bias ? &one : top + y * task_.input.row_stride() + taps.begin;
                    tile.a_offsets = bias ? zeros_ : offsets_;
                    tile.out = sums + (y * row_taps_ + taps.begin) * padded_ +
                               vectors.begin * kernels_.lanes;
                    prefetcher.serve(tile);
                    kernels_.tiles(vectors.size(), 1).with_rows[taps.size()](tile);
                    tile.stack += levels * taps.size() * vectors.size() * kernels_.lanes;
                }
            }
        }
    }

    const ConvWeightGradient& task_;
    const Kernels& kernels_;
    Index filters_;
    Index padded_;
    Index row_taps_;  ///< in one kernel row
    Index taps_;
    Index leaves_;
    Parts strips_;         ///< of the filters' vectors, each one tile wide
    Parts groups_;         ///< of a kernel row's taps, each one tile tall
    Parts tap_blocks_;     ///< of all kernel rows' groups, and one more for the bias
    Parts filter_blocks_;  ///< of the strips
    Index* offsets_ = nullptr;
    Index* zeros_ = nullptr;
};

}  // namespace

void OpenmpBackend::conv_weight_gradient(const ConvWeightGradient& task) {
    WeightGradient(task, kernels_).run(team_, shared_);
}

}  // namespace ganglion
