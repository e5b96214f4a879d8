#pragma once

// The tree of a sum, with its leaves spread over a block's threads.

#include <bit>

#include "backend/cuda/launch.cuh"

namespace ganglion::gpu {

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

constexpr int fold_threads = 128;

/// A block takes `lanes` leaves of each of its columns at a time. Their roots meet in a binary
/// counter, as in TreeSum.
template <class Folder>
__global__ void __launch_bounds__(fold_threads, 8)
    fold_kernel(Folder folder, Index columns, Index leaves, int lanes) {
    using State = typename Folder::State;
    const auto join = [](const State& a, const State& b) { return Folder::join(a, b); };
    const int width = fold_threads / lanes;
    const int lane = static_cast<int>(threadIdx.x) / width;
    State* const own = shared<State>() + threadIdx.x;
    State* const stack = own + fold_threads;  // [level][width], for the threads of lane 0
    for (Index first = Index{blockIdx.x} * width; first < columns;
         first += Index{gridDim.x} * width) {
        const Index column = first + threadIdx.x % width;
        const bool keeps = lane == 0 && column < columns;
        int depth = 0;
        for (Index group = 0; group * lanes < leaves; ++group) {
            const Index left = leaves - group * lanes;
            const int count = left < lanes ? static_cast<int>(left) : lanes;
            *own = column < columns && lane < count ? folder.leaf(column, group * lanes + lane)
                                                    : State{};
            join_lanes(shared<State>(), count, width, join);
            if (!keeps) continue;
            State root = *own;
            for (Index index = group; index % 2 == 1 || (left <= lanes && depth > 0); index /= 2)
                root = join(stack[--depth * width], root);
            if (left <= lanes) {
                folder.finish(column, root);
            } else {
                stack[depth++ * width] = root;
            }
        }
    }
}

/// For each column, joins folder.leaf(column, leaf) with Folder::join, and gives the root to
/// folder.finish(column, root).
template <class Folder>
void fold_columns(const Device& device, const char* name, const Folder& folder, Index columns,
                  Index leaves) {
    // More lanes, until the GPU is full and no thread has a long way to go.
    int lanes = 1;
    while (lanes < leaves && lanes < fold_threads &&
           (columns * lanes < 1024 * device.processors || (lanes < 16 && leaves > 8 * lanes)))
        lanes *= 2;
    const int width = fold_threads / lanes;
    const auto levels = std::bit_width(static_cast<std::uint64_t>(divide_up(leaves, lanes)));
    launch(device, name, fold_kernel<Folder>,
           {divide_up(columns, width), fold_threads,
            (fold_threads + levels * width) * sizeof(typename Folder::State)},
           folder, columns, leaves, lanes);
}

}  // namespace ganglion::gpu
