#pragma once

// A sum down each column of an array, with its leaves spread over a block's threads.

#include <bit>

#include "backend/cuda/tree.cuh"

namespace ganglion::gpu {

constexpr int fold_threads = 128;

/// A block takes `lanes` leaves of each of its columns at a time. The roots of those groups are the
/// leaves of the rest of the tree.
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
        for (Index group = 0; group * lanes < leaves; ++group) {
            const Index left = leaves - group * lanes;
            const int count = left < lanes ? static_cast<int>(left) : lanes;
            *own = column < columns && lane < count ? folder.leaf(column, group * lanes + lane)
                                                    : State{};
            join_lanes(shared<State>(), count, width, join);
            if (!keeps) continue;
            State root = *own;
            const auto absorb = [&](int level) { root = join(stack[level * width], root); };
            if (left <= lanes) {
                absorb_remaining(static_cast<unsigned>(group), absorb);
                folder.finish(column, root);
            } else {
                const int level = absorb_completed(static_cast<unsigned>(group), absorb);
                stack[level * width] = root;
            }
        }
    }
}

/// For each column, joins folder.leaf(column, leaf) with Folder::join, and gives the root to
/// folder.finish(column, root).
template <class Folder>
void fold_columns(const Device& device, const char* name, const Folder& folder, Index columns,
                  Index leaves) {
    // Add lanes until the GPU is full and no thread has many leaves to sum.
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
