#include "backend/backend.hpp"

#include <ganglion/error.hpp>

#include "backend/openmp/openmp_backend.hpp"
#include "backend/reference/reference_backend.hpp"

namespace ganglion {

std::unique_ptr<Backend> make_backend(const RunOptions& run) {
    if (run.backend == BackendKind::reference) return std::make_unique<ReferenceBackend>();
    if (run.backend == BackendKind::cuda)
        throw SettingError("run.backend", "is \"cuda\", but this build has no CUDA back end");
    return std::make_unique<OpenmpBackend>(static_cast<int>(run.threads), run.simd);
}

}  // namespace ganglion
