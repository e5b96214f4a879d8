#pragma once

// The implicit matrix product behind a convolution and its input gradient. A tile's rows are
// pixels, its lanes are channels, and a table of offsets stands in for an im2col buffer.

#include <functional>

#include "backend/openmp/strips.hpp"
#include "backend/openmp/team.hpp"

namespace ganglion {

/// A loop over pixels, with its strides in the image that is read and in the one that is written.
struct PixelLoop {
    Index count;
    Index in;
    Index out;
};

/// out[pixel][channel] = the sum over t of in[pixel][offsets[t]] * weights[t][channel].
struct PixelProduct {
    const float* in;
    float* out;
    std::array<PixelLoop, 4> loops;  ///< over the rows, the samples, the lines and the columns
    Index terms;
    Index leaf;
    const Index* offsets;
    const float* bias = nullptr;
    Activation activation = Activation::identity;

    /// pack(strip, to, width) writes a strip's weights as [term][width].
    using Pack = std::function<void(const Strip& strip, float* to, Index width)>;
    void run(const Strips& strips, const Kernels& kernels, Team& team, Scratch& shared,
             const Pack& pack) const;
};

}  // namespace ganglion
