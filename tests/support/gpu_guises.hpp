#pragma once

// How a product is cut up depends on the GPU, and no result may. So trials let one GPU pass for
// several, which also brings small products onto the paths of large ones.

#include "backend/cuda/cuda_backend.hpp"
#include "backend/cuda/tiling.hpp"

namespace ganglion::testing {

inline gpu::Device& device_of(Backend& backend) {
    return dynamic_cast<gpu::CudaBackend&>(backend).device();
}

/// Gives a CUDA back end one of many mixes of multiprocessors, shared memory and forced tiles.
inline void disguise(Backend& backend, int number) {
    constexpr std::size_t smallest_shared_bytes = std::size_t{99} << 10U;  // sm_86, 89 and 120
    gpu::Device& device = device_of(backend);
    device.processors = std::array{1, 132, 1, 5}.at(number % 4);
    device.shared_bytes = number % 5 == 0 ? smallest_shared_bytes : gpu::most_shared_bytes();
    const std::size_t shape = number % 7;
    device.tile_columns = shape < gpu::tile_shapes.size() ? gpu::tile_shapes.at(shape).columns : 0;
    device.has_warp_groups = device.generation == 9 && number % 3 > 0;
    device.most_packed_values = number % 2 == 0 ? 0 : Index{1} << 24;
}

}  // namespace ganglion::testing
