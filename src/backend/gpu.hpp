#pragma once

// The entry points of the CUDA back end. In a build without CUDA, they report that it is missing.

#include "backend/backend.hpp"
#include "backend/carrier.hpp"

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

/// Loads NCCL, or throws a RunError that says why it cannot.
void load_nccl();
/// One rank makes this, and each of the others needs it to join that one.
std::string make_nccl_id();

/// One rank's place among those that NCCL is to connect.
struct NcclMember {
    std::string id;
    int rank = 0;
    int ranks = 1;
    double start_seconds = 0;  ///< the limit on connecting, and on Carrier::try_out()
    Await await;               ///< for all later waits for the GPU, which may depend on other ranks
};

/// Every member must call it. It throws a RunError if they cannot be connected in time. The CUDA
/// back end must outlive the carrier, and the carrier must outlive any capture of its calls.
std::unique_ptr<Carrier> make_nccl_carrier(Backend& backend, const NcclMember& member);

}  // namespace ganglion
