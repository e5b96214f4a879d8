// Replaces the rest of this folder in a build without nvcc.

#include <ganglion/error.hpp>

#include "backend/gpu.hpp"

namespace ganglion {
namespace {

[[noreturn]] void refuse() {
    throw SettingError("run.backend",
                       "is \"cuda\", but this build has no CUDA back end; put nvcc on PATH and "
                       "build again, or use --backend openmp");
}

}  // namespace

Gpu open_gpu(int /*node_rank*/) { refuse(); }

std::unique_ptr<Backend> make_cuda_backend(Math /*math*/, const Surroundings& /*surroundings*/) {
    refuse();
}

}  // namespace ganglion
