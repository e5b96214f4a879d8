#include "backend/openmp/pixel_product.hpp"

namespace ganglion {
namespace {

/// Consecutive pixels. They lie at equal distances, or else at the offsets in the two lists.
struct PixelPiece {
    const float* in;
    float* out;
    Index pixels;
    const Index* in_offsets = nullptr;
    const Index* out_offsets = nullptr;
};

class PixelMultiplier {
public:
    PixelMultiplier(const PixelProduct& product, const Strips& strips, const Kernels& kernels)
        : product_(product), strips_(strips), kernels_(kernels) {
        // A short line fills its tiles badly. Wide tiles then take their rows from several lines.
        // Narrow ones need rows at equal distances, and run along the longest loop instead.
        auto& loops = product_.loops;
        crosses_lines_ = loops[3].count < 64 && strips.most_vectors > kernels.vectors / 2;
        const auto shorter = [](const PixelLoop& a, const PixelLoop& b) {
            return a.count < b.count;
        };
        const auto longest = std::max_element(loops.begin(), loops.end(), shorter);
        if (!crosses_lines_ && loops[3].count < std::min<Index>(10, longest->count))
            std::rotate(longest, longest + 1, loops.end());
        Index floats = loops[3].count * loops[3].out;
        for (std::size_t loop = 3; crosses_lines_ && loop-- > 0; floats *= loops[loop].count)
            is_output_even_ &= loops[loop].count == 1 || loops[loop].out == floats;
    }

    void pack_weights(Team& team, Scratch& shared, const PixelProduct::Pack& pack) {
        const Index height = product_.terms + 1;  // with the bias
        weights_ = shared.floats(strips_.lanes * height);
        team.run(std::ssize(strips_.list), strips_.lanes * height * stream_cost,
                 [&](Index i, Scratch&) {
                     const Strip& strip = strips_.list[i];
                     const Index width = strip.vectors * kernels_.lanes;
                     float* to = weights_ + strip.first_lane * height;
                     if (width != strip.channels.size()) std::fill_n(to, height * width, 0.0F);
                     pack(strip, to, width);
                     if (product_.bias != nullptr)
                         std::copy_n(product_.bias + strip.channels.begin, strip.channels.size(),
                                     to + product_.terms * width);
                 });
    }

    void multiply(Team& team) const {
        const auto& loops = product_.loops;
        const Index pixels = loops[0].count * loops[1].count * loops[2].count * loops[3].count;
        const Index line = crosses_lines_ ? pixels : loops[3].count;
        const Parts pieces(divide_up(line, piece_unit), (crosses_lines_ ? 144 : 528) / piece_unit);
        const Index all_pieces = pixels / line * pieces.size();
        const Index strip_floats = strips_.most_vectors * kernels_.lanes * (product_.terms + 1);
        const Parts blocks(std::ssize(strips_.list),
                           std::max<Index>(cached_floats / strip_floats, 1));
        const Index work = pixels * strips_.lanes * (product_.terms + stream_cost);
        team.split_finely(blocks.size() * all_pieces, work, [&](Range tasks, Scratch& scratch) {
            for (Index task = tasks.begin; task < tasks.end; ++task) {
                const Range units = pieces[task % pieces.size()];
                const Range own{units.begin * piece_unit, std::min(units.end * piece_unit, line)};
                const PixelPiece piece =
                    piece_of(own.shifted(task % all_pieces / pieces.size() * line), scratch);
                const Range block = blocks[task / all_pieces];
                for (Index i = block.begin; i < block.end; ++i)
                    run_strip(strips_.list[i], piece, scratch);
                activate(piece, {strips_.list[block.begin].channels.begin,
                                 strips_.list[block.end - 1].channels.end});
            }
        });
    }

private:
    static constexpr Index piece_unit = 12;  ///< pixels; whole tiles of 6 or 12 rows
    /// This many weights stay in L2 while they pass over pixels.
    static constexpr Index cached_floats = 1 << 17;

    PixelPiece piece_of(Range pixels, Scratch& scratch) const {
        const auto& loops = product_.loops;
        const auto offsets_of = [&](Index pixel) {
            std::pair<Index, Index> offsets;
            for (std::size_t loop = 4; loop-- > 0; pixel /= loops[loop].count) {
                offsets.first += pixel % loops[loop].count * loops[loop].in;
                offsets.second += pixel % loops[loop].count * loops[loop].out;
            }
            return offsets;
        };
        const auto [first_in, first_out] = offsets_of(pixels.begin);
        PixelPiece piece{product_.in + first_in, product_.out + first_out, pixels.size()};
        if (!crosses_lines_) return piece;
        Index* const in = scratch.offsets(2 * pixels.size());
        Index* const out = in + pixels.size();
        for (Index i = 0; i < pixels.size();) {
            const auto [line_in, line_out] = offsets_of(pixels.begin + i);
            const Index left =
                std::min(loops[3].count - (pixels.begin + i) % loops[3].count, pixels.size() - i);
            for (Index step = 0; step < left; ++step, ++i) {
                in[i] = line_in - first_in + step * loops[3].in;
                out[i] = line_out - first_out + step * loops[3].out;
            }
        }
        piece.in_offsets = in;
        piece.out_offsets = is_output_even_ ? nullptr : out;
        return piece;
    }

    float* output_of(const PixelPiece& piece, Index pixel) const {
        return piece.out + (piece.out_offsets != nullptr ? piece.out_offsets[pixel]
                                                         : pixel * product_.loops[3].out);
    }

    void activate(const PixelPiece& piece, Range channels) const {
        if (product_.activation == Activation::identity) return;
        const bool has_no_gaps = is_output_even_ && product_.loops[3].out == channels.size();
        const Index together = has_no_gaps ? piece.pixels : 1;
        for (Index pixel = 0; pixel < piece.pixels; pixel += together) {
            float* values = output_of(piece, pixel) + channels.begin;
            kernels_.activate(product_.activation, values, values, together * channels.size());
        }
    }

    void run_strip(const Strip& strip, const PixelPiece& piece, Scratch& scratch) const {
        const PixelLoop along = product_.loops[3];
        const Index terms = product_.terms;
        const Index width = strip.vectors * kernels_.lanes;
        // Weights that do not fit the cache go in blocks, each of which fetches the next.
        const Index block = terms * width <= cached_floats
                                ? terms
                                : round_up(cached_floats / 2 / width, product_.leaf);
        const Index levels = stack_levels(divide_up(terms, product_.leaf));
        const Index stack = levels * width * (block < terms ? piece.pixels : 16);
        const bool direct = width == strip.channels.size() && is_output_even_;
        float* const memory = scratch.floats(stack + piece.pixels * width);
        float* const sums = direct ? piece.out + strip.channels.begin : memory + stack;
        const float* const weights = weights_ + strip.first_lane * (terms + 1);
        Tile tile{.a_row = along.in,
                  .b_term = width,
                  .leaf = product_.leaf,
                  .out_row = direct ? along.out : width};
        if (product_.bias != nullptr) tile.bias = weights + terms * width;
        const Tiles& tiles = strips_.tiles(strip.vectors, crosses_lines_ ? 0 : along.in);
        const Parts groups(piece.pixels, tiles.tallest);
        for (Index first = 0; first < terms; first += block) {
            tile.a_offsets = product_.offsets + first;
            tile.b = weights + first * width;
            tile.terms = std::min(block, terms - first);
            tile.first_leaf = first / product_.leaf;
            tile.last = first + block >= terms;
            Prefetcher prefetcher;
            prefetcher.reset(groups.size() * tile.terms);
            prefetcher.add(tile.last ? weights : tile.b + block * width, block * width);
            for (Index group = 0; group < groups.size(); ++group) {
                const Range part = groups[group];
                tile.a =
                    piece.in + strip.first_input + (crosses_lines_ ? 0 : part.begin * along.in);
                tile.a_rows = crosses_lines_ ? piece.in_offsets + part.begin : nullptr;
                tile.out = sums + part.begin * tile.out_row;
                tile.stack = memory + (block < terms ? levels * width * part.begin : 0);
                if (block < terms) {
                    prefetcher.serve(tile);
                } else {
                    prefetch_pixels(tile, part.size());
                }
                tiles.with_rows[part.size()](tile);
            }
        }
        for (Index pixel = 0; !direct && pixel < piece.pixels; ++pixel)
            std::copy_n(sums + pixel * width, strip.channels.size(),
                        output_of(piece, pixel) + strip.channels.begin);
    }

    /// Fetches the window's last row for the pixels two tiles ahead, as it is not cached yet.
    static void prefetch_pixels(Tile& tile, Index rows) {
        const float* first = tile.a + (tile.a_rows != nullptr ? tile.a_rows[0] : 0);
        tile.prefetch = reinterpret_cast<const char*>(first + tile.a_offsets[tile.terms - 1] +
                                                      2 * rows * tile.a_row);
        tile.prefetch_step =
            std::min<Index>(divide_up(rows * tile.a_row * Index{sizeof(float)}, tile.terms), 64);
    }

    PixelProduct product_;
    const Strips& strips_;
    const Kernels& kernels_;
    bool crosses_lines_ = false;
    bool is_output_even_ = true;  ///< the outputs of a piece lie at equal distances
    float* weights_ = nullptr;    ///< [strip][term, and then the bias][lane]
};

}  // namespace

void PixelProduct::run(const Strips& strips, const Kernels& kernels, Team& team, Scratch& shared,
                       const Pack& pack) const {
    PixelMultiplier multiplier(*this, strips, kernels);
    multiplier.pack_weights(team, shared, pack);
    multiplier.multiply(team);
}

}  // namespace ganglion
