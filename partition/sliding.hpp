#pragma once

// Which inputs a sliding window's outputs read, and the reverse.

#include <ganglion/shape.hpp>

namespace ganglion {

/// How a convolution or a pooling slides over its input.
struct SlidingWindow {
    Extent kernel = 1;
    Extent stride = 1;
    Extent padding = 0;

    /// The output's shape. The padded input must have room for at least one window.
    Shape output_of(Shape input) const {
        return {input.channels, (input.rows + 2 * padding.rows - kernel.rows) / stride.rows + 1,
                (input.columns + 2 * padding.columns - kernel.columns) / stride.columns + 1};
    }
};

/// One direction of a SlidingWindow. Ranges may reach past the edges of the image.
struct Sliding {
    Index kernel;
    Index stride;
    Index padding;

    static constexpr Sliding down(const SlidingWindow& window) {
        return {window.kernel.rows, window.stride.rows, window.padding.rows};
    }
    static constexpr Sliding across(const SlidingWindow& window) {
        return {window.kernel.columns, window.stride.columns, window.padding.columns};
    }

    constexpr Index first_input(Index output) const { return output * stride - padding; }
    constexpr Range inputs(Index output) const {
        return Range{0, kernel}.shifted(first_input(output));
    }
    constexpr Range inputs(Range outputs) const {
        return outputs.empty() ? Range{}
                               : Range{first_input(outputs.begin), inputs(outputs.end - 1).end};
    }

    /// The outputs whose windows overlap these inputs.
    constexpr Range outputs(Range input_range) const {
        if (input_range.empty()) return {};
        return {floor_stride(input_range.begin + padding - kernel) + 1,
                floor_stride(input_range.end - 1 + padding) + 1};
    }

private:
    constexpr Index floor_stride(Index value) const {
        return (value >= 0 ? value : value - stride + 1) / stride;
    }
};

}  // namespace ganglion
