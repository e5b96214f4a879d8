#pragma once

// The way into the CUDA back end. A build without one has these too, and they say so.

#include "backend/backend.hpp"

namespace ganglion {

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
