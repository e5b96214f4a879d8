#pragma once

// Which inputs a sliding window's outputs read, and the reverse.

#include <numeric>

#include <ganglion/shape.hpp>

namespace ganglion {

/// The inputs along one axis that are whole strides apart. They are all multiplied by the same
/// taps, where a tap is one position in the kernel.
struct InputPhase {
    Index first_input = 0;
    Index inputs = 0;
    Index first_tap = 0;
    Index taps = 0;
    Index tap_step = 1;
    Index first_output = 0;  ///< the output that reads the first input through the first tap
    Index output_step = 1;   ///< each further tap lowers the output's index by this much
};

/// One axis of a SlidingWindow. Ranges may reach past the edges of the image.
struct Sliding {
    Index kernel = 1;
    Index stride = 1;
    Index padding = 0;  ///< before the first input
    Index dilation = 1;

    /// The distance that a window covers.
    constexpr Index span() const { return (kernel - 1) * dilation + 1; }
    constexpr Index first_input(Index output) const { return output * stride - padding; }
    constexpr Range inputs(Index output) const {
        return Range{0, span()}.shifted(first_input(output));
    }
    constexpr Range inputs(Range outputs) const {
        return outputs.empty() ? Range{}
                               : Range{first_input(outputs.begin), inputs(outputs.end - 1).end};
    }

    /// The outputs whose windows overlap these inputs.
    constexpr Range outputs(Range input_range) const {
        if (input_range.empty()) return {};
        return {floor_stride(input_range.begin + padding - span()) + 1,
                floor_stride(input_range.end - 1 + padding) + 1};
    }

    /// The phase that starts at input `first`, and ends before input `end`.
    constexpr InputPhase phase(Index first, Index end) const {
        const Index common = std::gcd(stride, dilation);
        InputPhase found{
            first, divide_up(end - first, stride), 0, 0, stride / common, 0, dilation / common};
        for (Index tap = 0; tap < std::min(found.tap_step, kernel); ++tap) {
            const Index start = first + padding - tap * dilation;
            if (start % stride != 0) continue;
            found.first_tap = tap;
            found.taps = divide_up(kernel - tap, found.tap_step);
            found.first_output = start / stride;
        }
        return found;
    }

    bool operator==(const Sliding&) const = default;

private:
    constexpr Index floor_stride(Index value) const {
        return (value >= 0 ? value : value - stride + 1) / stride;
    }
};

/// A range along each axis of an image. Only a volume has more than one line.
struct Region {
    Range rows;
    Range lines{0, 1};
    Range columns{0, 1};

    static constexpr Region of(Shape shape) {
        return {{0, shape.rows}, {0, shape.lines}, {0, shape.line_length()}};
    }
    constexpr Region with_rows(Range others) const { return {others, lines, columns}; }
};

constexpr Region intersect(const Region& a, const Region& b) {
    return {intersect(a.rows, b.rows), intersect(a.lines, b.lines),
            intersect(a.columns, b.columns)};
}

/// How a convolution or a pooling slides over its input. A signal uses only the rows, and an image
/// the rows and the columns.
struct SlidingWindow {
    Sliding rows{};
    Sliding lines{};
    Sliding columns{};

    /// The number of positions in the kernel. They are numbered by row, line and column.
    constexpr Index area() const { return rows.kernel * lines.kernel * columns.kernel; }
    constexpr Index position(Index row, Index line, Index column) const {
        return (row * lines.kernel + line) * columns.kernel + column;
    }

    constexpr Region inputs(const Region& out) const {
        return {rows.inputs(out.rows), lines.inputs(out.lines), columns.inputs(out.columns)};
    }
    constexpr Region outputs(const Region& in) const {
        return {rows.outputs(in.rows), lines.outputs(in.lines), columns.outputs(in.columns)};
    }

    /// Calls body(row phase, line phase, column phase) for each set of the inputs in a region that
    /// meet the same taps.
    template <class Body>
    void for_each_phase(const Region& in, Body body) const {
        const auto starts = [](const Sliding& axis, Range range) {
            return intersect(range, {range.begin, range.begin + axis.stride});
        };
        const Region first{starts(rows, in.rows), starts(lines, in.lines),
                           starts(columns, in.columns)};
        for (Index y = first.rows.begin; y < first.rows.end; ++y) {
            for (Index z = first.lines.begin; z < first.lines.end; ++z) {
                for (Index x = first.columns.begin; x < first.columns.end; ++x)
                    body(rows.phase(y, in.rows.end), lines.phase(z, in.lines.end),
                         columns.phase(x, in.columns.end));
            }
        }
    }

    bool operator==(const SlidingWindow&) const = default;
};

}  // namespace ganglion
