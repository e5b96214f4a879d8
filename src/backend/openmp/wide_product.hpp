#pragma once

// A dense layer's products with a batch that fills the vector lanes: its output, and at a large
// batch its input's gradient. Each weight is broadcast, and the lanes hold samples.

#include "backend/openmp/followers.hpp"
#include "backend/openmp/panels.hpp"

namespace ganglion {

/// out[row][sample] = the sum over terms of a weight times values[term][sample].
struct WideProduct {
    Panels panels;
    const float* weights;
    /// If set, the rows are the matrix's columns, and the terms are `terms` of its rows.
    bool transposed;
    Range terms;
    Index leaf;
    Index samples;
    const float* values;  ///< starts with the first of `terms`
    float* out;
    const float* bias = nullptr;
    bool rectifies = false;

    void run(const Kernels& kernels, Team& team, Followers& followers) const;
};

}  // namespace ganglion
