#include "backend/openmp/tiler.hpp"

namespace ganglion {

void Tiler::expect(Index rows, const Strips& strips, Index rectangles, Index distance) {
    const Index tallest = kernels_.tiles(strips.vectors(0), distance).tallest;
    prefetcher.reset(divide_up(rows, tallest) * strips.size() * rectangles);
    if (blocks_ == 1 || outputs_ * stack_levels(blocks_) <= kernels_.cache_floats / 4) return;
    // The rectangles after these will add to the levels of the stack that a carry reaches.
    const Index floats = rows * strips.padded() * rectangles;
    const Index levels =
        std::min<Index>(std::countr_one<std::uint64_t>(block_) + 1, stack_levels(blocks_));
    prefetcher.add(stack_, {covered_ + floats, std::min(floats, outputs_ - covered_ - floats),
                            levels, outputs_});
}

void Tiler::cover(const Tile& whole, Index rows, const Strips& strips, Index strip_distance) {
    const Index distance = whole.row_distance();
    const Parts parts(rows, kernels_.tiles(strips.vectors(0), distance).tallest);
    // A call of few terms takes several tiles. Some calls must remain, to share the prefetching.
    const Index most_repeats = std::max<Index>(
        std::min(ample_terms / std::max<Index>(whole.terms, 1), parts.size() * strips.size() / 4),
        1);
    Tile tile = whole;
    tile.subtree = block_;
    tile.stack_level = outputs_;
    tile.last = block_ + 1 == blocks_;
    for (Index strip = 0; strip < strips.size(); ++strip) {
        const Range columns = strips[strip];
        const Tiles& tiles = kernels_.tiles(strips.vectors(strip), distance);
        const Index width = strips.vectors(strip) * kernels_.lanes;
        tile.b = whole.b + (strip_distance == unpacked ? columns.begin : strip * strip_distance);
        tile.out = whole.out + columns.begin;
        tile.columns = columns.size();
        if (whole.column_bias != nullptr) tile.column_bias = whole.column_bias + columns.begin;
        for (Index part = 0; part < parts.size(); part += tile.repeats) {
            const Range own = parts[part];

            tile.first_row = own.begin;
            tile.repeats = std::min(most_repeats, parts.equal_from(part));
            tile.stack = blocks_ > 1 ? stack_ + covered_ : nullptr;
            covered_ += tile.repeats * own.size() * width;
            prefetcher.serve(tile);
            tiles.with_rows[own.size()](tile);
        }
    }
}

}  // namespace ganglion
