#pragma once

// The entry points of the CUDA back end. In a build without CUDA, they report that it is missing.

#include "backend/backend.hpp"

namespace ganglion {

namespace gpu {

/// The distance between rows of a weight matrix. Rows are aligned to a float4, and long rows to a
/// cache line. No result depends on what the padding holds.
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
    int generation = 0;  ///< the first number of its compute capability
};

/// Opens a rank's GPU. If no GPU works, throws an InputError that says why.
Gpu open_gpu(int node_rank);

std::unique_ptr<Backend> make_cuda_backend(Math math, const Surroundings& surroundings);

}  // namespace ganglion
