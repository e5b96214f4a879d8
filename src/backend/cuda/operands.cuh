#pragma once

// The operands of a matrix product. An operand consists of lines, which are the product's rows or
// its columns, and each line is a sequence of terms. A value lies at
//
//     term_start(term), plus line_key(line) times key_bytes()
//
// so that a thread can find its lines' keys once for a tile, and its term's start once for a stage.

#include "backend/cuda/walk.cuh"

namespace ganglion::gpu {

/// What lies closer together in memory. It decides only which values a warp copies at once.
enum class Adjacent { terms, lines };

/// A matrix.
struct StridedMatrix {
    const float* data;
    unsigned line_stride;
    unsigned term_stride;
    unsigned lines;
    Adjacent adjacent;

    __device__ static unsigned line_key(unsigned line) { return line; }
    __device__ const float* term_start(unsigned term) const {
        return data + std::uint64_t{term} * term_stride;
    }
    __device__ unsigned key_bytes() const { return line_stride * sizeof(float); }
};

/// An operand gathered in place from an image's windows or a kernel's taps, with no im2col buffer.
struct Gathered {
    const float* data = nullptr;
    Walk line_key;     ///< how far a line lies past line 0
    Walk term_offset;  ///< where a term of line 0 lies
    unsigned lines = 0;
    Adjacent adjacent = Adjacent::terms;

    __device__ const float* term_start(unsigned term) const { return data + term_offset(term); }
    __device__ static unsigned key_bytes() { return sizeof(float); }
};

/// What one batch of a product multiplies. Each result is a sum of `terms`, in leaves of `leaf`.
/// The product may have one row more than `left` has lines. That line is all ones, so its row sums
/// the lines of `right`.
template <class Operand>
struct Factors {
    Operand left;
    Operand right;
    unsigned terms = 0;
    unsigned leaf = 0;

    /// The product kernel asks this of its source. Factors alone are a source of one batch.
    __device__ Factors of_batch(unsigned /*batch*/) const { return *this; }
};

template <class Operand>
Factors<Operand> make_factors(const Operand& left, const Operand& right, Index terms, Index leaf) {
    return {left, right, static_cast<unsigned>(terms),
            static_cast<unsigned>(std::min(leaf, terms))};
}

}  // namespace ganglion::gpu
