#pragma once

#include "backend/openmp/pixel_product.hpp"

namespace ganglion {

/// The tables of a group of pixels: where its rows lie, and which terms it has.
class GroupTables {
public:
    GroupTables(const PixelProduct& product, const Image& in, Index most_terms, Scratch& scratch)
        : product_(product),
          in_(in),
          terms_(scratch.offsets(3 * most_terms + 2 * product.area())),
          leaf_ends_(terms_ + 2 * most_terms),
          window_(leaf_ends_ + most_terms) {}

    /// Gives a tile its rows.
    void list_rows(const PixelGroup& group, Tile& tile) {
        const auto& [y, z, x] = group.runs;
        const auto& [rows, lines, columns] = product_.axes;
        const Index in_step = columns.input_step * in_.channels();
        const Index out_step = columns.output_step * product_.out.channels();
        Index column = group.pixels.begin % x.outputs;
        Index line = group.pixels.begin / x.outputs % z.outputs;
        Index sample = group.pixels.begin / x.outputs / z.outputs % in_.samples;
        Index row = group.pixels.begin / x.outputs / z.outputs / in_.samples;
        pieces_ = 0;
        for (Index i = 0; i < group.pixels.size(); column = 0) {
            const Index in = in_.offset({y.first_input + row * rows.input_step, sample,
                                         z.first_input + line * lines.input_step,
                                         x.first_input + column * columns.input_step});
            const Index out = product_.out.offset({y.first_output + row * rows.output_step, sample,
                                                   z.first_output + line * lines.output_step,
                                                   x.first_output + column * columns.output_step});
            const Index count = std::min(x.outputs - column, group.pixels.size() - i);
            if (i == 0 || out != out_rows_[i - 1] + out_step) piece_starts_[pieces_++] = i;
            for (Index step = 0; step < count; ++step, ++i) {
                in_rows_[i] = in + step * in_step;
                out_rows_[i] = out + step * out_step;
            }
            if (++line < z.outputs) continue;
            line = 0;
            if (++sample < in_.samples) continue;
            sample = 0;
            ++row;
        }
        piece_starts_[pieces_] = group.pixels.size();
        const bool is_one_line = group.pixels.begin % x.outputs + group.pixels.size() <= x.outputs;
        tile.a = in_.data + (is_one_line ? in_rows_[0] : 0);
        tile.a_row = in_step;
        tile.a_rows = is_one_line ? nullptr : in_rows_.data();
        tile.out_rows = out_rows_.data();
    }

    /// Gives a tile those of a block's terms that do not read padding. Each term's weights are
    /// `pitch` after the last. The table has their offsets if it skips some, or if `lists_weights`.
    void list_terms(const PixelGroup& group, Range terms, Index pitch, bool lists_weights,
                    Tile& tile) {
        const auto& [y, z, x] = group.runs;
        const std::array key{terms.begin, y.first_tap, y.taps, z.first_tap,
                             z.taps,      x.first_tap, x.taps};
        if (std::exchange(listed_, key) == key) return;
        const Index area = product_.area();
        const Index taps = list_window(group);
        tile.skips = lists_weights || taps < area;
        tile.a_offsets = terms_;
        tile.leaf_ends = leaf_ends_;
        tile.terms = 0;
        Index* next = terms_;
        Index* leaf = leaf_ends_;
        Index leaf_end = product_.leaf;
        for (Index channel = terms.begin / area; channel * area < terms.end; ++channel) {
            for (const Index* tap = window_; tap != window_ + 2 * taps; tap += 2) {
                const Index term = channel * area + tap[0] - terms.begin;
                if (term < 0 || term >= terms.size()) continue;
                for (; term >= leaf_end; leaf_end += product_.leaf) *leaf++ = tile.terms;
                *next++ = tap[1] + product_.channels.begin + channel;
                if (tile.skips) *next++ = term * pitch;
                ++tile.terms;
            }
        }
        *leaf = tile.terms;
        last_tap_ = taps > 0 ? window_[2 * taps - 1] : 0;
    }

    /// Calls body(patch) for some channels of the group's outputs.
    template <class Body>
    void for_each_patch(Range channels, Body body) const {
        for (Index piece = 0; piece < pieces_; ++piece) {
            body(Patch{out_rows_[piece_starts_[piece]] + channels.begin, channels.size(),
                       piece_starts_[piece + 1] - piece_starts_[piece],
                       product_.axes[2].output_step * product_.out.channels()});
        }
    }

    /// Whether the group's pixels are nearly consecutive, so that the next group's will follow
    /// them.
    bool is_streaming() const { return piece_starts_[pieces_] >= 14 * pieces_; }
    /// Where the next group's outputs then lie, and the inputs that it is the first to read.
    Patch next_output(Range channels) const {
        const Index count = piece_starts_[pieces_];
        const Index step = product_.axes[2].output_step * product_.out.channels();
        return {out_rows_[count - 1] + step + channels.begin, channels.size(), count, step};
    }
    Patch next_input() const {
        const Index count = piece_starts_[pieces_];
        const Index step = product_.axes[2].input_step * in_.channels();
        const TapAxis& rows = product_.axes[0];
        return {in_rows_[count - 1] + step + std::max<Index>(last_tap_, 0), count * step,
                std::min(rows.input_step, rows.kernel), -in_.row_stride()};
    }

private:
    /// Lists the number and the offset of each tap of a group, and returns how many there are.
    Index list_window(const PixelGroup& group) {
        const auto& [y, z, x] = group.runs;
        const auto& [rows, lines, columns] = product_.axes;
        Index* next = window_;
        for (Index i = 0; i < y.taps; ++i) {
            for (Index j = 0; j < z.taps; ++j) {
                const Index line = (y.first_tap + i * rows.tap_step) * lines.kernel + z.first_tap +
                                   j * lines.tap_step;
                const Index start = i * rows.input_per_tap * in_.row_stride() +
                                    j * lines.input_per_tap * in_.line_stride();
                for (Index k = 0; k < x.taps; ++k) {
                    *next++ = line * columns.kernel + x.first_tap + k * columns.tap_step;
                    *next++ = start + k * columns.input_per_tap * in_.channels();
                }
            }
        }
        return y.taps * z.taps * x.taps;
    }

    const PixelProduct& product_;
    const Image& in_;
    Index* terms_;
    Index* leaf_ends_;
    Index* window_;
    std::array<Index, 7> listed_{-1};  ///< the block and the taps that those are for
    Index last_tap_ = 0;
    std::array<Index, PixelGroup::most> in_rows_{};
    std::array<Index, PixelGroup::most> out_rows_{};
    /// The outputs of a piece lie at equal distances.
    std::array<Index, PixelGroup::most + 1> piece_starts_{};
    Index pieces_ = 0;
};

}  // namespace ganglion
