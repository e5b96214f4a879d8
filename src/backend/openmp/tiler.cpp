#include "backend/openmp/tiler.hpp"

namespace ganglion {

void Tiler::cover(const Tile& whole, Index rows, const Strips& strips, Index strip_distance) {
    const Index distance = whole.a_rows != nullptr || whole.skips ? 0 : whole.a_row;
    const Parts parts(rows, kernels_.tiles(strips.vectors(0), distance).tallest);
    // A call of few terms takes several tiles. Some calls must remain, to share the prefetching.
    const Index most_repeats = std::max<Index>(
        std::min(block_terms / std::max<Index>(whole.terms, 1), parts.size() * strips.size() / 4),
        1);
    // A block with an odd number adds the subtree at level 0, and goes on to level 1.
    const Index levels_fetched = std::min(stack_levels(blocks_), 1 + block_ % 2);
    Tile tile = whole;
    tile.subtree = block_;
    tile.levels = stack_levels(blocks_);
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
            const Index floats = own.size() * width;
            tile.first_row = own.begin;
            tile.repeats = std::min(most_repeats, parts.equal_from(part));
            tile.stack = top_;
            for (Index each = 0; tile.levels > 0 && each < tile.repeats; ++each) {
                for (Index at = 0; at < levels_fetched * floats; at += 16)
                    __builtin_prefetch(top_ + at, 1);
                top_ += tile.levels * floats;
            }
            prefetcher.serve(tile);
            tiles.with_rows[own.size()](tile);
        }
    }
}

}  // namespace ganglion
