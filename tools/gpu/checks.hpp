#pragma once

// The parts of tools/gpu-check that run on the GPU. Each prints what it found, and throws if the
// GPU differs from `reference`.

#include <algorithm>
#include <functional>
#include <vector>

#include <ganglion/job.hpp>

#include "backend/backend.hpp"
#include "base/clock.hpp"

namespace ganglion::gpu_check {

/// Up to `rounds` random calls of each kernel.
void compare_kernels(int rounds);
void compare_fast_math();

/// The loss of each of the job's first steps, and then every parameter.
void compare_steps(const Job& job, Index steps);
/// Prints how many GPUs this process can see.
void count_gpus();
/// Passes that many floats, at least 2, through NCCL from this rank to itself.
void send_to_self(Index floats);
/// Prints the median seconds of a step, alone on a line.
void time_steps(const Job& job, double seconds);

/// Prints a Markdown table of where a step's time goes: a row for each task, shape and kernel.
void profile_step(const Job& job, Index steps);

/// Compares the tensor cores with the plain arithmetic on extreme values, which the
/// trials that guard the kernels leave out. It only reports, since training stops at a NaN anyway.
void report_extremes();

/// Times a dense layer's three products in each shape of tile beside cuBLAS in float32, and checks
/// some of their sums. It prints a Markdown table.
void time_products(MatrixShape shape, std::span<const Index> batches, double seconds);

/// A padded convolution of square images.
struct ConvolutionCase {
    Index samples;
    Index channels;
    Index side;
    Index filters;
    Index kernel;
    Index stride;
};

/// Times the three products of each layer in each shape of tile, and checks that the shapes agree.
/// It prints a Markdown table.
void time_convolutions(std::span<const ConvolutionCase> layers, double seconds);

/// Of `work`, which must wait for the GPU, after a warm-up.
inline double median_seconds(double seconds, const std::function<void()>& work) {
    std::vector<double> times;
    for (const double end = now() + seconds; now() < end || times.size() < 5;) {
        const Stopwatch timed(times.emplace_back());
        work();
    }
    times.erase(times.begin(), times.begin() + std::ssize(times) / 4);
    std::sort(times.begin(), times.end());
    return times[times.size() / 2];
}

}  // namespace ganglion::gpu_check
