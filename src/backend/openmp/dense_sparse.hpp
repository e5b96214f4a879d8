#pragma once

// A dense layer's three products, each as a SparseProduct.

#include "backend/openmp/followers.hpp"

namespace ganglion {

/// The share of zeros among a few of the values.
double share_of_zeros(const float* values, Index count);

struct SparseDense {
    const Kernels& kernels;
    Team& team;
    Scratch& shared;

    /// With fewer zeros, leaving them out never pays.
    static constexpr double least_zeros = 0.25;

    /// Whether a product is large enough to be worth a look at its zeros.
    bool suits(Index rows, Index columns, Index samples) const {
        return samples >= 16 && rows * columns * samples >= kernels.thread_work;
    }

    /// It skips the input's zeros. The only activation that it applies itself is ReLU.
    void forward(const DenseForward& task, Followers& followers) const;
    /// It skips the zeros of delta.
    void input_gradient(const DenseBackward& task, Followers& followers) const;
    void weights_skipping_delta(const DenseBackward& task) const;
    void weights_skipping_input(const DenseBackward& task) const;
};

}  // namespace ganglion
