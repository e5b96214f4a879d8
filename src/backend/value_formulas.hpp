#pragma once

// Formulas that work on each value alone. Their arrays are [rows][columns].

#include <cmath>

#include <ganglion/shape.hpp>

#include "backend/everywhere.hpp"

namespace ganglion {

/// Adds a bias for each row, or for each column.
struct AddBias {
    float* values;
    const float* bias;
    Index columns;
    bool by_column = false;

    GANGLION_EVERYWHERE void operator()(Index row, Index column) const {
        values[row * columns + column] += bias[by_column ? column : row];
    }
};

/// Of one row. `product` may be `a`.
struct MultiplyValues {
    const float* a;
    const float* b;
    float* product;

    GANGLION_EVERYWHERE void operator()(Index /*row*/, Index i) const { product[i] = a[i] * b[i]; }
};

/// Of one row.
struct ScaleValues {
    const float* x;
    float* out;
    float factor;
    float offset;

    GANGLION_EVERYWHERE void operator()(Index /*row*/, Index i) const {
        out[i] = std::fma(x[i], factor, offset);
    }
};

/// Divides the sums of each sample's channels, as ChannelSums leaves them, into means
/// [channel][sample].
struct ChannelMeans {
    const float* sums;
    Index sample_stride;
    float count;
    float* means;
    Index samples;

    GANGLION_EVERYWHERE void operator()(Index channel, Index sample) const {
        means[channel * samples + sample] = sums[sample * sample_stride + channel] / count;
    }
};

/// Gives each pixel of an image its share of the gradient of those means.
struct SpreadOverPixels {
    const float* delta;  ///< [channel][sample]
    Index samples;
    float count;
    float* gradient;  ///< [row][sample][pixel of the row][channel]
    Index row_pixels;
    Index channels;

    GANGLION_EVERYWHERE void operator()(Index pixel, Index channel) const {
        const Index sample = pixel / row_pixels % samples;
        gradient[pixel * channels + channel] = delta[channel * samples + sample] / count;
    }
};

}  // namespace ganglion
