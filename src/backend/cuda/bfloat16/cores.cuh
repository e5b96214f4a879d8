#pragma once

// The two ways in which 8 warps multiply a stage: 64 terms of 128 rows and of `Columns` columns.
// Each thread holds `Columns` / 8 fragments of the sums.

#include "backend/cuda/bfloat16/boxes.cuh"
#include "backend/tensor_core.hpp"

namespace ganglion::gpu {

constexpr int core_threads = 256;
constexpr int core_rows = 128;

/// Where a fragment starts in the block's tile.
struct Corner {
    unsigned row;
    unsigned column;
};

/// Each warp loads its own operands into registers. Every GPU from Ampere on can do this.
template <int Columns>
struct WarpCore {
    static constexpr const char* name = "mma.sync";
    static constexpr bool needs_hopper = false;
    static constexpr int columns = Columns;
    /// How many earlier stages it may still be reading when multiply() returns.
    static constexpr int stages_in_use = 0;
    /// How many blocks a multiprocessor has the registers for.
    static constexpr int blocks = 1;
    using Sums = Fragment[Columns / 8];

    /// A warp has 32 columns, and as many rows as that leaves it.
    __device__ static Corner corner(int fragment) {
        const unsigned warp = threadIdx.x / warp_size;
        return {warp / (Columns / 32) * (Columns / 2) + fragment / 4 * 16,
                warp % (Columns / 32) * 32 + fragment % 4 * 8};
    }

    __device__ static void publish() {}

    template <bool LeftAcross, bool RightAcross>
    __device__ __forceinline__ static void multiply(Sums& sums, unsigned left, unsigned right) {
#pragma unroll
        for (int term = 0; term < box_width; term += instruction_terms) {
            unsigned b[2][4];
            load_square<Side::right, RightAcross>(b[0], right, corner(0).column, term);
            load_square<Side::right, RightAcross>(b[1], right, corner(2).column, term);
#pragma unroll
            for (int first = 0; first < Columns / 8; first += 4) {
                unsigned a[4];
                load_square<Side::left, LeftAcross>(a, left, corner(first).row, term);
#pragma unroll
                for (int i = 0; i < 4; ++i)
                    multiply_fragments(sums[first + i], a, b[i / 2][i % 2 * 2],
                                       b[i / 2][i % 2 * 2 + 1]);
            }
        }
    }

    __device__ static void finish(Sums& /*sums*/) {}
};

/// Two groups of four warps each multiply 64 rows, straight from shared memory. Only Hopper can.
template <int Columns>
struct GroupCore {
    static constexpr const char* name = "wgmma";
    static constexpr bool needs_hopper = true;
    static constexpr int columns = Columns;
    static constexpr int stages_in_use = 1;
    static constexpr int blocks = Columns == 64 ? 2 : 1;
    using Sums = Fragment[Columns / 8];

    __device__ static Corner corner(int fragment) {
        return {threadIdx.x / warp_size * 16, 8U * fragment};
    }

    __device__ static void publish() { publish_to_groups(); }

    template <bool LeftAcross, bool RightAcross>
    __device__ __forceinline__ static void multiply(Sums& sums, unsigned left, unsigned right) {
        const unsigned first_row = threadIdx.x / (4 * warp_size) * box_width;
        pin(sums);
        begin_group_products();
#pragma unroll
        for (int term = 0; term < box_width; term += instruction_terms) {
            start_group_product<LeftAcross, RightAcross>(
                sums, describe_lines<LeftAcross>(left, first_row, term),
                describe_lines<RightAcross>(right, 0, term));
        }
        end_group_products();
        wait_for_group_products<stages_in_use>();
    }

    /// Returns once the sums can be read.
    __device__ __forceinline__ static void finish(Sums& sums) {
        wait_for_group_products<0>();
        pin(sums);
    }
};

}  // namespace ganglion::gpu
