#pragma once

// The formulas with which a run is checked. They are run directly, and are never in a program.

#include "backend/bfloat16.hpp"
#include "base/digest.hpp"

namespace ganglion {

/// An array in either precision that a CPU's loops must not assume to be in float32.
struct AnyValues {
    const float* start;
    Precision stored_as;

    GANGLION_EVERYWHERE float operator[](Index i) const { return StoredIn(start, stored_as)[i]; }
};

/// Folds the hashes of some rows of a matrix, which lie in panels. A row of the Fold is one row of
/// one panel.
struct HashValues {
    using State = Digest;

    AnyValues values;
    Index rows;
    Index row_stride;
    Index panel_stride;
    Index first_index;  ///< these three give an element's index in the whole tensor
    Index tensor_width;
    Index panel_width;

    GANGLION_EVERYWHERE State term(Index line, Index column) const {
        // A rank's part of a tensor has fewer lines than this, and a GPU divides them faster.
        const Index panel = static_cast<std::uint32_t>(line) / static_cast<std::uint32_t>(rows);
        const Index row = line - panel * rows;
        return element_hash(first_index + row * tensor_width + panel * panel_width + column,
                            bits_of(values[row * row_stride + panel * panel_stride + column]));
    }
    GANGLION_EVERYWHERE static State join(State a, State b) { return a + b; }

    static constexpr const char* name = "hash";
    void operands(const auto& /*visit*/) {}
};

/// Copies scattered values. The Map has one row.
struct GatherValues {
    AnyValues values;
    const Index* offsets;
    float* out;

    GANGLION_EVERYWHERE void operator()(Index /*row*/, Index column) const {
        out[column] = values[offsets[column]];
    }

    static constexpr const char* name = "gather";
    void operands(const auto& /*visit*/) {}
};

}  // namespace ganglion
