#pragma once

// Which pixels of a convolution's result share a tile. They must be made through the same taps,
// where a tap is one position in the kernel. Taps that would read padding are left out, so the
// pixels near each edge have groups of their own.

#include <vector>

#include "backend/image_tasks.hpp"

namespace ganglion {

/// The numbers i below `count` for which first + i * step is held.
inline Range held_among(Index first, Index step, Index count, Range held) {
    Range found{0, count};
    while (!found.empty() && !held.contains(first + found.begin * step)) ++found.begin;
    while (!found.empty() && !held.contains(first + (found.end - 1) * step)) --found.end;
    return found;
}

/// Outputs along one axis that have the same taps.
struct TapRun {
    Index first_output;
    Index outputs;
    Index first_tap;
    Index taps;
    Index first_input;  ///< that the first output reads through the first tap

    bool operator==(const TapRun&) const = default;
};

/// One axis of a convolution, or of its adjoint, whose outputs are the convolution's inputs.
struct TapAxis {
    /// `held` has the inputs that are not padding.
    static TapAxis forward(const Sliding& axis, Range outputs, Range held);
    static TapAxis adjoint(const Sliding& axis, Range outputs, Range held);

    Index kernel;
    // From one output of a run to the next.
    Index output_step;
    Index input_step;
    // From one tap of a run to the next.
    Index tap_step;
    Index input_per_tap;
    std::vector<TapRun> runs{};

private:
    /// Adds the runs that remain of `all` without the padding.
    void add_runs(const TapRun& all, Range held);
};

/// make(window's axis, outputs, held inputs) for each axis.
inline std::array<TapAxis, 3> axes_of(TapAxis (*make)(const Sliding&, Range, Range),
                                      const SlidingWindow& window, const Region& out,
                                      const Region& held) {
    return {make(window.rows, out.rows, held.rows), make(window.lines, out.lines, held.lines),
            make(window.columns, out.columns, held.columns)};
}

/// Up to `most` pixels that have the same taps.
struct PixelGroup {
    static constexpr Index most = 192;

    std::array<TapRun, 3> runs;  ///< the box that they are from: rows, lines and columns
    Range pixels;                ///< of that box, counted by row, sample, line and column
};

/// All groups of an image, in bands of rows.
class PixelGroups {
public:
    /// If `keeps_lines` is set, no group has pixels of two long lines.
    PixelGroups(const std::array<TapAxis, 3>& axes, const Image& out, Index pixels,
                bool keeps_lines);

    const Index most_pixels;  ///< of a group

    Index size() const { return count_; }
    PixelGroup operator[](Index group) const;

private:
    /// Its groups are numbered from `first_group` on. None has pixels of two of its spans.
    struct RunBox {
        std::array<TapRun, 3> runs;
        Index span;
        Index first_group;
    };

    Index groups_in(Index pixels) const { return divide_up(pixels, most_pixels); }
    void add(const std::array<TapRun, 3>& runs, Index samples, bool keeps_lines);

    std::vector<RunBox> boxes_;
    Index count_ = 0;
};

}  // namespace ganglion
