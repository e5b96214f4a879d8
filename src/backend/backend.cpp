#include "backend/backend.hpp"

#include "backend/gpu.hpp"
#include "backend/openmp/openmp_backend.hpp"
#include "backend/reference/reference_backend.hpp"
#include "backend/task.hpp"

namespace ganglion {

void Backend::run_chain(std::span<const Task> tasks) {
    for (const Task& task : tasks) run(task);
}

void Backend::download_through(std::span<float> host, const std::function<void(float*)>& fill) {
    if (!asynchronous()) return fill(host.data());
    float* const array = transit_.floats(*this, std::ssize(host));
    fill(array);
    download(array, host);
}

void Backend::upload_through(std::span<const float> host,
                             const std::function<void(float*)>& spread) {
    // Strided has no const form, but `spread` only reads.
    if (!asynchronous()) return spread(const_cast<float*>(host.data()));
    float* const array = transit_.floats(*this, std::ssize(host));
    upload(host, array);
    spread(array);
}

float* Workspace::floats(Backend& backend, Index count) {
    if (count > capacity_) {
        buffer_.reset();
        capacity_ = 0;
        buffer_ = backend.allocate(count);
        capacity_ = count;
    }
    return buffer_.get();
}

std::unique_ptr<Backend> make_backend(const RunOptions& run, const Surroundings& surroundings) {
    if (run.backend == BackendKind::reference) return std::make_unique<ReferenceBackend>();
    if (run.backend == BackendKind::cuda) return make_cuda_backend(run.math, surroundings);
    return std::make_unique<OpenmpBackend>(static_cast<int>(run.threads), choose_kernels(run.simd));
}

}  // namespace ganglion
