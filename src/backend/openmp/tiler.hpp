#pragma once

#include "backend/openmp/blocking.hpp"
#include "backend/openmp/prefetcher.hpp"

namespace ganglion {

/// Covers rectangles of a product's output with tiles, for one block of terms after another. Every
/// block must cover the same rectangles in the same order, so that each tile finds its own part of
/// the stack.
class Tiler {
public:
    /// With this as the distance between strips, `b` is a plain array [term][column].
    static constexpr Index unpacked = 0;

    /// The sum has `blocks` blocks. For each output, the stack needs stack_levels(blocks) floats.
    explicit Tiler(const Kernels& kernels, Index blocks = 1, float* stack = nullptr)
        : kernels_(kernels), blocks_(blocks), bottom_(stack) {}

    void start_block(Index block) {
        block_ = block;
        top_ = bottom_;
    }

    /// Starts the prefetcher anew, for some rectangles of this size.
    void expect(Index rows, const Strips& strips, Index rectangles = 1) {
        const Index tallest = kernels_.tiles(strips.vectors(0), 0).tallest;
        prefetcher.reset(divide_up(rows, tallest) * strips.size() * rectangles);
    }

    /// `whole` describes the rectangle as if it were one tile.
    void cover(const Tile& whole, Index rows, const Strips& strips, Index strip_distance);

    Prefetcher prefetcher;

private:
    const Kernels& kernels_;
    Index blocks_;
    Index block_ = 0;
    float* bottom_;
    float* top_ = bottom_;
};

}  // namespace ganglion
