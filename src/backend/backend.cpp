#include "backend/backend.hpp"

#include "backend/gpu.hpp"
#include "backend/openmp/openmp_backend.hpp"
#include "backend/reference/reference_backend.hpp"

namespace ganglion {

std::unique_ptr<Backend> make_backend(const RunOptions& run, const Surroundings& surroundings) {
    if (run.backend == BackendKind::reference) return std::make_unique<ReferenceBackend>();
    if (run.backend == BackendKind::cuda) return make_cuda_backend(run.math, surroundings);
    return std::make_unique<OpenmpBackend>(static_cast<int>(run.threads), run.simd);
}

}  // namespace ganglion
