#pragma once

// Formulas that work on each value alone. Their arrays are [rows][columns].

#include <cmath>

#include <ganglion/shape.hpp>

#include "backend/bfloat16.hpp"

namespace ganglion {

/// Adds a bias for each row, or for each column. `out` may be `sums`.
struct AddBias {
    In sums;
    In bias;
    StoredOut out;
    Index columns;
    bool by_column = false;

    GANGLION_EVERYWHERE void operator()(Index row, Index column) const {
        const Index i = row * columns + column;
        out.set(i, sums[i] + bias[by_column ? column : row]);
    }

    static constexpr const char* name = "add_bias";
    void operands(const auto& visit) { visit.reads(sums, bias).writes(out); }
};

/// Of one row. `product` may be `a`.
struct MultiplyValues {
    StoredIn a;
    StoredIn b;
    StoredOut product;

    GANGLION_EVERYWHERE void operator()(Index /*row*/, Index i) const {
        product.set(i, a[i] * b[i]);
    }

    static constexpr const char* name = "multiply";
    void operands(const auto& visit) { visit.reads(a, b).writes(product); }
};

/// Of one row.
struct ScaleValues {
    StoredIn x;
    StoredOut out;
    float factor;
    float offset;

    GANGLION_EVERYWHERE void operator()(Index /*row*/, Index i) const {
        out.set(i, std::fma(x[i], factor, offset));
    }

    static constexpr const char* name = "scale";
    void operands(const auto& visit) { visit.reads(x).writes(out); }
};

/// Divides the sums of each sample's channels, as ChannelSums leaves them, into means
/// [channel][sample].
struct ChannelMeans {
    In sums;
    Index sample_stride;
    float count;
    StoredOut means;
    Index samples;

    GANGLION_EVERYWHERE void operator()(Index channel, Index sample) const {
        means.set(channel * samples + sample, sums[sample * sample_stride + channel] / count);
    }

    static constexpr const char* name = "channel_means";
    void operands(const auto& visit) { visit.reads(sums).writes(means); }
};

/// Gives each pixel of an image its share of the gradient of those means.
struct SpreadOverPixels {
    StoredIn delta;  ///< [channel][sample]
    Index samples;
    float count;
    StoredOut gradient;  ///< [row][sample][pixel of the row][channel]
    Index row_pixels;
    Index channels;

    GANGLION_EVERYWHERE void operator()(Index pixel, Index channel) const {
        const Index sample = pixel / row_pixels % samples;
        gradient.set(pixel * channels + channel, delta[channel * samples + sample] / count);
    }

    static constexpr const char* name = "spread_over_pixels";
    void operands(const auto& visit) { visit.reads(delta).writes(gradient); }
};

/// Each output is the sum of the inputs that a table lists for it, in that order. A column is a
/// sample's position.
struct SumListed {
    /// [row][position][width]: one more than an input's place for the first sample, or 0 after the
    /// last.
    In table;
    Index width;
    StoredIn x;
    Index input_positions;
    StoredOut out;
    std::uint32_t positions;
    Index columns;

    GANGLION_EVERYWHERE void operator()(Index row, Index column) const {
        const auto own = static_cast<std::uint32_t>(column);
        const Index first = Index{own / positions} * input_positions - 1;
        const float* const list = table + (row * positions + own % positions) * width;
        float sum = 0;
        for (Index i = 0; i < width && std::bit_cast<std::int32_t>(list[i]) != 0; ++i)
            sum += x[first + std::bit_cast<std::int32_t>(list[i])];
        out.set(row * columns + column, sum);
    }

    static constexpr const char* name = "sum_listed";
    void operands(const auto& visit) { visit.reads(x, table).writes(out); }
};

/// Joins the states of two subtrees of a Fold, column by column. `joined` may be either of them.
template <class Formula>
struct JoinStates {
    using State = typename Formula::State;

    Operand<const State> left;
    Operand<const State> right;
    Operand<State> joined;

    GANGLION_EVERYWHERE void operator()(Index /*row*/, Index column) const {
        joined[column] = Formula::join(left[column], right[column]);
    }

    static constexpr const char* name = "join";
    void operands(const auto& visit) { visit.reads(left, right).writes(joined); }
};

}  // namespace ganglion
