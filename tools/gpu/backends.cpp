// The OpenMP back end needs Highway, and is left out.

#include "backend/gpu.hpp"
#include "backend/reference/reference_backend.hpp"

namespace ganglion {

std::unique_ptr<Backend> make_backend(const RunOptions& run, const Surroundings& surroundings) {
    if (run.backend == BackendKind::cuda) return make_cuda_backend(run.math, surroundings);
    return std::make_unique<ReferenceBackend>();
}

}  // namespace ganglion
