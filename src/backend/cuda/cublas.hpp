#pragma once

#include "backend/cuda/runtime.hpp"

struct cublasContext;

namespace ganglion::gpu {

/// A matrix whose rows are `stride` apart, or the transpose of one.
struct Factor {
    const float* data;
    Index stride;
    bool transposed;
};

/// Products in TF32, in no promised order. The library is large, and is loaded only for this.
class Cublas {
public:
    explicit Cublas(const Stream& stream);
    Cublas(const Cublas&) = delete;
    Cublas& operator=(const Cublas&) = delete;
    ~Cublas();

    /// out = scale * a * b + keep * out, where a is [rows][terms] and b is [terms][columns].
    void multiply(MatrixShape shape, Index terms, Factor a, Factor b, float* out, Index stride,
                  float scale = 1, float keep = 0) const;

    /// TF32 is on to begin with; without it the products are float32's.
    void use_tf32(bool on) const;

private:
    cublasContext* handle_ = nullptr;
};

}  // namespace ganglion::gpu
