#pragma once

// A product that leaves out the terms in which one factor is zero, as about half of them are after
// a ReLU. That changes no bit: such a term can alter only the sign of a zero, and every sum ends by
// adding +0. Where the other factor is infinite or NaN, all terms are taken.

#include <functional>

#include "backend/openmp/kernels.hpp"
#include "backend/openmp/prefetcher.hpp"
#include "backend/openmp/team.hpp"

namespace ganglion {

/// out[row][column] = the sum over terms of sparse[row][term] * other[term][column]. The columns
/// come in panels of at most Panels::widest.
struct SparseProduct {
    struct Factor {
        const float* array;
        bool is_turned;  ///< its two indices are in the other order
    };

    /// The finished sums of one panel.
    struct Sums {
        Index panel;
        Range rows;
        const float* first;  ///< [row][column], with zeros after the panel's last column
        Index pitch;
        float* spare;  ///< room for a copy
    };

    Index rows;
    Index row_unit;  ///< the rows of each Sums start at a multiple of this
    Index terms;
    Index leaf;
    Index panels;
    Factor sparse;
    Factor other;

    /// Where a panel of `other` has some terms, or as many of the first of them as form one patch.
    std::function<Patch(Index panel, Range terms)> locate{};
    std::function<void(const Sums&)> finish{};
    /// Asks for the memory that `finish` will use.
    std::function<void(Index panel, Range rows, Prefetcher&)> prefetch{};

    std::span<const float> bias{};  ///< of each column, if all panels but the last are full
    bool rectifies = false;

    void run(const Kernels& kernels, Team& team, Scratch& shared) const;
};

}  // namespace ganglion
