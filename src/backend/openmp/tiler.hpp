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

    /// For a sum of one block.
    explicit Tiler(const Kernels& kernels) : kernels_(kernels) {}
    /// The rectangles have at most `outputs` outputs, with their padding. The stack needs
    /// stack_levels(blocks) floats for each.
    Tiler(const Kernels& kernels, Index blocks, Index outputs, float* stack)
        : kernels_(kernels), blocks_(blocks), outputs_(outputs), stack_(stack) {}

    void start_block(Index block) {
        block_ = block;
        covered_ = 0;
    }

    /// Starts the prefetcher anew, for some rectangles of this size. `distance` is their
    /// Tile::row_distance(), which may allow taller tiles.
    void expect(Index rows, const Strips& strips, Index rectangles = 1, Index distance = 0);

    /// `whole` describes the rectangle as if it were one tile.
    void cover(const Tile& whole, Index rows, const Strips& strips, Index strip_distance);

    Prefetcher prefetcher;

private:
    const Kernels& kernels_;
    Index blocks_ = 1;
    Index outputs_ = 0;
    float* stack_ = nullptr;
    Index block_ = 0;
    Index covered_ = 0;  ///< of the outputs, in this block
};

}  // namespace ganglion
