#pragma once

// How a factor lies in shared memory. A box has rows of 64 values, in 8 chunks of 16 bytes. Chunk c
// of row r is stored at place c ^ r % 8, so that the same chunk of 8 rows covers all banks.
//
// A factor lies "along" if a row of the box is 64 terms of one line. It lies "across" if a row is
// one term of 64 lines, and each further 64 lines then have a box of their own.

#include "backend/cuda/bfloat16/instructions.cuh"

namespace ganglion::gpu {

constexpr int box_width = 64;
constexpr int box_row_bytes = 2 * box_width;
constexpr int box_bytes = box_width * box_row_bytes;  ///< of one that has 64 rows
/// Boxes start at multiples of this, since the pattern repeats every 8 rows.
constexpr unsigned box_alignment = 8 * box_row_bytes;

/// The first such address in the block's shared memory.
__device__ __forceinline__ unsigned first_box() {
    return (shared_address(shared_memory) + box_alignment - 1) / box_alignment * box_alignment;
}

/// In bytes, from the start of the first box.
template <bool Across>
__device__ __forceinline__ unsigned place_in_box(unsigned line, unsigned term) {
    const unsigned row = Across ? term : line;
    const unsigned column = Across ? line % box_width : term;
    return (Across ? line / box_width * box_bytes : 0) + row * box_row_bytes +
           (column / 8 ^ row % 8) * 16 + column % 8 * 2;
}

enum class Side { left, right };

/// Loads 16 lines and 16 terms for multiply_fragments(). On the right, they are two operands: the
/// first 8 lines, and then the others.
template <Side Which, bool Across>
__device__ __forceinline__ void load_square(unsigned (&pairs)[4], unsigned box, unsigned line,
                                            unsigned term) {
    const unsigned matrix = threadIdx.x % warp_size / 8;
    const unsigned row = threadIdx.x % 8;
    line += 8 * (Which == Side::left ? matrix % 2 : matrix / 2) + (Across ? 0 : row);
    term += 8 * (Which == Side::left ? matrix / 2 : matrix % 2) + (Across ? row : 0);
    load_matrices<Across>(pairs, box + place_in_box<Across>(line, term));
}

/// Describes 16 terms of the lines from `line` on, for start_group_product().
template <bool Across>
__device__ __forceinline__ std::uint64_t describe_lines(unsigned box, unsigned line,
                                                        unsigned term) {
    // The fields count 16 bytes. They are the start, the distance to the next 64 lines of a factor
    // that lies across, the distance to the next 8 rows, and the code of this order of chunks.
    const unsigned start = box + place_in_box<Across>(line, term);
    return start / 16 % (1U << 14U) | std::uint64_t{Across ? box_bytes / 16 : 1} << 16U |
           std::uint64_t{box_alignment / 16} << 32U | std::uint64_t{1} << 62U;
}

/// How many of `size` items remain from `first` on, but at most a chunk's 8.
__device__ __forceinline__ int chunk_count(unsigned first, unsigned size) {
    return first >= size ? 0 : size - first < 8 ? static_cast<int>(size - first) : 8;
}

template <int Count>
__device__ __forceinline__ void clear(Fragment (&sums)[Count]) {
#pragma unroll
    for (int i = 0; i < 4 * Count; ++i) sums[i / 4][i % 4] = 0;
}

}  // namespace ganglion::gpu
