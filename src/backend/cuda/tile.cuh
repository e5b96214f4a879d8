#pragma once

#include "backend/cuda/operands.cuh"
#include "backend/cuda/tree.cuh"

namespace ganglion::gpu {

/// One thread's share, in registers, of a block's 128 x `Columns` results. It consists of quads of
/// rows by quads of columns, half a block apart so that a warp reads shared memory contiguously.
template <int Columns>
struct Tile {
    static constexpr int rows = 128;
    static constexpr int columns = Columns;
    static constexpr int own_rows = Columns > 16 ? 8 : 4;
    static constexpr int own_quads = Columns > 32 ? 2 : 1;
    static constexpr int across = Columns / (4 * own_quads);
    static constexpr int threads = across * rows / own_rows;
    /// How many blocks fit on a multiprocessor with 65,536 registers. Two 8 x 8 tiles need nearly
    /// all of a thread's 255 registers.
    static constexpr int resident = Columns == 128 ? 1 : Columns == 64 ? 2 : 3;
    static constexpr int stage_floats = stage_terms * (stage_stride(rows) + stage_stride(Columns));

    Quad sums[own_rows][own_quads];

    __device__ static unsigned row(int i) { return threadIdx.x / across * 4 + i / 4 * 64 + i % 4; }
    __device__ static unsigned column(int j) { return threadIdx.x % across * 4 + j * Columns / 2; }

    /// Calls body(i, j) for each of `sums`.
    template <class Body>
    __device__ static void for_own(Body body) {
#pragma unroll
        for (int i = 0; i < own_rows; ++i) {
#pragma unroll
            for (int j = 0; j < own_quads; ++j) body(i, j);
        }
    }

    /// Accumulates one stage, which holds the left operand's terms followed by the right operand's.
    __device__ __forceinline__ void multiply(const float* stage) {
#pragma unroll
        for (int term = 0; term < stage_terms; ++term) add_term(stage, term);
    }

    /// Accumulates a short stage, of only `terms` terms.
    __device__ __forceinline__ void multiply(const float* stage, int terms) {
#pragma unroll 1
        for (int term = 0; term < terms; ++term) add_term(stage, term);
    }

private:
    __device__ __forceinline__ void add_term(const float* stage, int term) {
        const float* const left = stage + term * stage_stride(rows);
        const float* const right =
            stage + stage_terms * stage_stride(rows) + term * stage_stride(Columns);
        Quad a[own_rows / 4];
        Quad b[own_quads];
#pragma unroll
        for (int i = 0; i < own_rows / 4; ++i) a[i] = Quad::load(left + row(4 * i));
#pragma unroll
        for (int j = 0; j < own_quads; ++j) b[j] = Quad::load(right + column(j));
        for_own([&](int i, int j) { sums[i][j].add_product(a[i / 4].at[i % 4], b[j]); });
    }
};

/// Adds tiles in tree order. The lowest level does half of all the work, and is kept in registers.
/// The other levels are in global memory that belongs to this block, and stay in cache.
template <class Sums>
class TileTree {
public:
    static constexpr int level_floats = Sums::rows * Sums::columns;

    __device__ explicit TileTree(float* levels) : levels_(levels + 4 * threadIdx.x) {}

    /// Takes a leaf that is not the last.
    __device__ __forceinline__ void push(Sums& leaf) {
        const unsigned index = count_++;
        if (index % 2 == 0) {
            lowest_ = leaf;
            return;
        }
        absorb_lowest(leaf);
        const int level = absorb_completed(index / 2, [&](int at) { absorb(at, leaf); });
        Sums::for_own([&](int i, int j) { leaf.sums[i][j].store(place(level, i, j)); });
    }

    /// Turns the last leaf into the root.
    __device__ __forceinline__ void finish(Sums& leaf) const {
        if (count_ % 2 == 1) absorb_lowest(leaf);
        absorb_remaining(count_ / 2, [&](int at) { absorb(at, leaf); });
    }

private:
    __device__ float* place(int level, int i, int j) const {
        return levels_ + level * level_floats + (i * Sums::own_quads + j) * 4 * Sums::threads;
    }
    __device__ __forceinline__ void absorb_lowest(Sums& leaf) const {
        Sums::for_own(
            [&](int i, int j) { leaf.sums[i][j] = lowest_.sums[i][j] + leaf.sums[i][j]; });
    }
    __device__ __forceinline__ void absorb(int level, Sums& leaf) const {
        Sums::for_own([&](int i, int j) {
            leaf.sums[i][j] = Quad::load(place(level, i, j)) + leaf.sums[i][j];
        });
    }

    float* levels_;
    unsigned count_ = 0;
    Sums lowest_{};
};

}  // namespace ganglion::gpu
