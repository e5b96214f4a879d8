#pragma once

// The way into the CUDA back end. A build without one has these too, and they say so.

#include "backend/backend.hpp"

namespace ganglion {

namespace gpu {

/// A weight matrix is kept by rows, this far apart. Each starts a float4, and a long one a cache
/// line. No result depends on what the padding holds.
constexpr Index row_stride(MatrixShape shape) {
    return round_up(shape.columns, shape.columns < 256 ? 4 : 32);
}

}  // namespace gpu

struct Gpu {
    int number = 0;  ///< among those that the process can see
    std::string name;
    std::array<char, 16> uuid{};
    Index processors = 0;  ///< streaming multiprocessors
    double free_bytes = 0;
};

/// The GPU of a rank. Throws an InputError that says why, if there is none that works.
Gpu open_gpu(int node_rank);

std::unique_ptr<Backend> make_cuda_backend(Math math, const Surroundings& surroundings);

}  // namespace ganglion
