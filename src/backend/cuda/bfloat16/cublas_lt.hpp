#pragma once

#include "backend/cuda/bfloat16/tensor_cores.hpp"

struct cublasLtContext;

namespace ganglion::gpu {

/// cuBLASLt's kernels for products of plain matrices. Nothing says in which order they sum, so each
/// has to pass a trial.
class CublasLt {
public:
    /// Returns null if the library cannot be loaded.
    static std::unique_ptr<CublasLt> open(Device& device);
    CublasLt(Device& device, cublasLtContext* handle) : device_(device), handle_(handle) {}
    CublasLt(const CublasLt&) = delete;
    CublasLt& operator=(const CublasLt&) = delete;
    ~CublasLt();

    /// Whether the factors are plain matrices with equal leaves, and a trial would mean much.
    static bool could_take(const RoundedProduct& task);
    /// The library's best guesses for a product that it could take.
    std::vector<ProductKernel> kernels(const RoundedProduct& task);

private:
    /// Its manual asks for 32 MiB on an H100.
    static constexpr Index workspace_floats = Index{1} << 23;

    Device& device_;
    cublasLtContext* handle_;
    Buffer workspace_ = device_floats(workspace_floats);
};

}  // namespace ganglion::gpu
