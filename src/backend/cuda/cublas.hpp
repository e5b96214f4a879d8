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

/// Matrix products in TF32, with no fixed order of summation. cuBLAS is large, so it is loaded only
/// when this class is used.
class Cublas {
public:
    explicit Cublas(const Stream& stream);
    Cublas(const Cublas&) = delete;
    Cublas& operator=(const Cublas&) = delete;
    ~Cublas();

    /// out = scale * a * b + keep * out, where a is [rows][terms] and b is [terms][columns].
    void multiply(MatrixShape shape, Index terms, Factor a, Factor b, float* out, Index stride,
                  float scale = 1, float keep = 0) const;

    /// TF32 is on by default. With it off, products use full float32.
    void use_tf32(bool on) const;

private:
    cublasContext* handle_ = nullptr;
};

}  // namespace ganglion::gpu
