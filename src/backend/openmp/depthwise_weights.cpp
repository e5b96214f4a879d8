// A depthwise convolution's weight gradient. The lanes hold channels, and a call of the kernel
// takes a few pixels of one line through a column of the window.

#include "backend/openmp/prefetcher.hpp"
#include "backend/openmp/row_subtrees.hpp"

namespace ganglion {
namespace {

/// The sums of some channels, as [position in the kernel, and then the bias][room].
class DepthwiseSums {
public:
    DepthwiseSums(const ConvWeightGradient& task, const Kernels& kernels, Range channels)
        : task_(task),
          window_(task.window),
          kernels_(kernels),
          held_(intersect(task.unpadded, task.input.region())),
          channels_(channels),
          room_(room_for_channels(channels.size())),
          ones_(task.sums_delta ? room_ : 0, 1.0F) {}

    void sum_rows(Range rows, Range samples, float* out, Scratch& scratch) const {
        const Index floats = (window_.area() + 1) * room_;
        float* const stack = scratch.floats((1 + stack_levels(rows.size())) * floats);
        walk_tree(
            rows.size(),
            [&](Index row, Index place) {
                std::fill_n(stack + place * floats, floats, 0.0F);
                sum_row(rows.begin + row, samples, stack + place * floats);
            },
            [&](Index place) {
                float* const left = stack + place * floats;
                kernels_.add(left, left + floats, left, floats);
            });
        for (Index tap = 0; tap <= window_.area(); ++tap) {
            const float* const sums = stack + tap * room_;
            std::transform(sums, sums + channels_.size(),
                           out + tap * task_.delta.channels() + channels_.begin,
                           [](float sum) { return sum + 0.0F; });
        }
    }

private:
    /// Pixels of the delta that lie at equal distances, as do the starts of their windows.
    struct PixelRun {
        Pixel first;
        Index count;
        Index delta_step;
        Index input_step;
    };

    void sum_row(Index row, Range samples, float* sums) const {
        const Image& delta = task_.delta;
        if (delta.row_pixels() == 1) {  // as in a signal, whose runs are of samples
            return add_run({delta.first_pixel(row, samples.begin), samples.size(),
                            delta.sample_stride(), task_.input.sample_stride()},
                           sums);
        }
        // The pixels of a piece stay in L1 for all columns of the window.
        const Parts pieces(delta.box.columns.size(), std::max<Index>(2048 / room_, 8));
        for (Index sample = samples.begin; sample < samples.end; ++sample) {
            for (Index line = delta.lines.begin; line < delta.lines.end; ++line) {
                for (Index piece = 0; piece < pieces.size(); ++piece) {
                    const Range columns = pieces[piece].shifted(delta.box.columns.begin);
                    add_run({{row, sample, line, columns.begin},
                             columns.size(),
                             delta.channels(),
                             window_.columns.stride * task_.input.channels()},
                            sums);
                }
            }
        }
    }

    /// Asks for the delta of the next run, and for the rows of the input that it is first to read.
    void plan_prefetch(const PixelRun& run, Prefetcher& prefetcher) const {
        const Sliding& rows = window_.rows;
        prefetcher.reset_for_bursts(window_.columns.kernel * room_ / kernels_.lanes);
        prefetcher.add(task_.delta.at(run.first) + channels_.begin,
                       {run.count * run.delta_step, channels_.size(), run.count, run.delta_step});
        Pixel corner = window_start(window_, run.first);
        corner.row += rows.span() - 1;
        const Index step = task_.input.channels();
        for (Index row = 0; row < std::min(rows.stride, rows.kernel); ++row, --corner.row)
            prefetcher.add(task_.input.data,
                           {task_.input.offset(corner) + channels_.begin +
                                run.count * run.input_step + 2 * step,
                            channels_.size(), run.count * run.input_step / step, step});
    }

    void add_run(const PixelRun& run, float* sums) const {
        Prefetcher prefetcher;
        // In a small image, the next run seldom follows this one in memory.
        if (task_.delta.row_pixels() >= 48) plan_prefetch(run, prefetcher);
        const Pixel start = window_start(window_, run.first);
        const float* const delta = task_.delta.at(run.first) + channels_.begin;
        const Range taps =
            held_among(start.row, window_.rows.dilation, window_.rows.kernel, held_.rows);
        const bool is_along_line = task_.delta.row_pixels() > 1;
        for (Index z = 0; z < window_.lines.kernel; ++z) {
            const Index line = start.line + z * window_.lines.dilation;
            for (Index x = 0; held_.lines.contains(line) && x < window_.columns.kernel; ++x) {
                const Index column = start.column + x * window_.columns.dilation;
                const Range pixels = held_among(column, is_along_line ? window_.columns.stride : 0,
                                                run.count, held_.columns);
                for (Index y = taps.begin; y < taps.end; y += LanewiseChains::most_rows) {
                    const Pixel first{start.row + y * window_.rows.dilation, start.sample, line,
                                      column};
                    kernels_.continue_lanewise[std::min(taps.end - y, LanewiseChains::most_rows)](
                        {task_.input.data + (task_.input.offset(first) + channels_.begin +
                                             pixels.begin * run.input_step),
                         window_.rows.dilation * task_.input.row_stride(), run.input_step,
                         delta + pixels.begin * run.delta_step, run.delta_step, pixels.size(),
                         sums + window_.position(y, z, x) * room_,
                         window_.position(1, 0, 0) * room_, channels_.size(), prefetcher});
                }
            }
        }
        if (task_.sums_delta)
            kernels_.continue_lanewise[1]({ones_.data(), 0, 0, delta, run.delta_step, run.count,
                                           sums + window_.area() * room_, 0, channels_.size(),
                                           prefetcher});
    }

    const ConvWeightGradient& task_;
    const SlidingWindow& window_;
    const Kernels& kernels_;
    Region held_;
    Range channels_;
    Index room_;
    std::vector<float> ones_;
};

}  // namespace

void depthwise_weight_gradient(const ConvWeightGradient& task, const Kernels& kernels, Team& team,
                               Scratch& shared) {
    const Index work =
        task.out.rows.size() * task.delta.row_stride() * (task.window.area() + 2 * stream_cost);
    const Index threads = team.threads_for(work);
    // The sums of a block of channels stay in L1.
    constexpr Index unit = 16;
    const Parts blocks(divide_up(task.groups, unit), 256 / unit);
    const RowSubtrees pieces(task, threads > 1 ? divide_up(6 * threads, blocks.size()) : 1, 1,
                             shared);
    team.run(pieces.size() * blocks.size(), work, [&](Index number, Scratch& scratch) {
        const Index piece = number / blocks.size();
        const Range units = blocks[number % blocks.size()];
        DepthwiseSums(task, kernels, {units.begin * unit, std::min(units.end * unit, task.groups)})
            .sum_rows(pieces.rows(piece), pieces.samples(piece), pieces.sums(piece), scratch);
    });
    pieces.join(kernels, team);
}

}  // namespace ganglion
