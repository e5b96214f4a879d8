// The CUDA back end's memory allocation, uploads and downloads.

#include "backend/cuda/cuda_backend.hpp"

#include "backend/task.hpp"

namespace ganglion {
namespace gpu {

CudaBackend::CudaBackend(const Gpu& opened, Math math, bool cuda_aware)
    : Backend(BackendKind::cuda),
      name_(opened.name),
      number_(opened.number),
      cuda_aware_(cuda_aware),
      device_{{}, opened.processors, opened.generation},
      tensor_cores_(*this, device_, math) {
    if (math == Math::fast) cublas_.emplace(device_.stream);
}

void CudaBackend::run(const Task& task) {
    std::visit([this](const auto& each) { this->compute(each); }, task);
}

void CudaBackend::wait() {
    device_.wait_for(device_.stream);
    transits_taken_ = 0;
}

Buffer CudaBackend::allocate(Index count) {
    Buffer buffer = device_floats(count);
    compute(Clear{buffer.get(), count});
    return buffer;
}

void CudaBackend::compute(const Clear& task) {
    if (task.count == 0) return;
    check(cudaMemsetAsync(task.values, 0, task.count * sizeof(float), device_.stream.get()),
          "cudaMemsetAsync");
}

void CudaBackend::compute(const RoundedProduct& task) { tensor_cores_.multiply(task); }
void CudaBackend::compute(const RoundedAttentionForward& task) {
    tensor_cores_.attend({task, {}, {}, {}});
}
void CudaBackend::compute(const RoundedAttentionBackward& task) { tensor_cores_.attend(task); }

CudaBackend::Transit& CudaBackend::free_transit() {
    Transit& transit = transits_[transits_taken_ % transits_.size()];
    if (transits_taken_++ >= transits_.size()) device_.wait_for(transit.used);
    return transit;
}

void CudaBackend::upload(std::span<const float> from, float* to) {
    for (Index done = 0; done < std::ssize(from); done += transit_floats) {
        const Index count = std::min(transit_floats, std::ssize(from) - done);
        Transit& transit = free_transit();
        float* const pinned = transit.room.floats(count);
        std::copy_n(&from[done], count, pinned);
        device_.stream.copy(pinned, to + done, count, cudaMemcpyHostToDevice);
        transit.used.record(device_.stream);
    }
}

void CudaBackend::download(const float* from, std::span<float> to) {
    for (Index done = 0; done < std::ssize(to); done += transit_floats) {
        const Index count = std::min(transit_floats, std::ssize(to) - done);
        float* const pinned = free_transit().room.floats(count);
        device_.stream.copy(from + done, pinned, count, cudaMemcpyDeviceToHost);
        wait();
        std::copy_n(pinned, count, &to[done]);
    }
}

void CudaBackend::download_settled(const float* from, std::span<float> to) {
    for (Index done = 0; done < std::ssize(to); done += transit_floats) {
        const Index count = std::min(transit_floats, std::ssize(to) - done);
        float* const pinned = settled_room_.floats(transit_floats);
        settled_copies_.copy(from + done, pinned, count, cudaMemcpyDeviceToHost);
        device_.wait_for(settled_copies_);
        std::copy_n(pinned, count, &to[done]);
    }
}

}  // namespace gpu

std::unique_ptr<Backend> make_cuda_backend(Math math, const Surroundings& surroundings) {
    return std::make_unique<gpu::CudaBackend>(open_gpu(surroundings.node_rank), math,
                                              surroundings.cuda_aware);
}

}  // namespace ganglion
