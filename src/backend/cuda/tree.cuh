#pragma once

// The summation tree for kernels. partition/tree.hpp describes it, and has the host's version.

#include "backend/cuda/launch.cuh"

namespace ganglion::gpu {

/// Calls absorb(level) for each earlier subtree that leaf number `leaf` completes, nearest first.
/// Returns the level at which the result then waits.
template <class Absorb>
__device__ __forceinline__ int absorb_completed(unsigned leaf, Absorb absorb) {
    int level = 0;
    for (; leaf % 2 == 1; leaf /= 2) absorb(level++);
    return level;
}

/// Like absorb_completed, but for the last leaf, which absorbs every subtree still waiting.
template <class Absorb>
__device__ __forceinline__ void absorb_remaining(unsigned leaf, Absorb absorb) {
    for (int level = 0; leaf >> level != 0; ++level) {
        if ((leaf >> level) % 2 == 1) absorb(level);
    }
}

/// `lanes` is [count][width] in shared memory, and each column is a subtree. The roots are left in
/// the first row. All of the block's threads call this, once they have written their leaves.
template <class State, class Join>
__device__ void join_lanes(State* lanes, int count, int width, Join join) {
    __syncthreads();
    for (int gap = 1; gap < count; gap *= 2) {
        for (int i = threadIdx.x;; i += blockDim.x) {
            const int lane = i / width * 2 * gap;
            if (lane + gap >= count) break;
            State* const left = lanes + lane * width + i % width;
            *left = join(*left, left[gap * width]);
        }
        __syncthreads();
    }
}

}  // namespace ganglion::gpu
