#include "backend/cuda/cublas.hpp"

#include <cublas_v2.h>
#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "backend/cuda/shared_library.hpp"

namespace ganglion::gpu {
namespace {

const SharedLibrary& cublas_library() {
    static const SharedLibrary library(fmt::format("libcublas.so.{}", CUBLAS_VER_MAJOR),
                                       "cublasSgemm_v2");
    if (library.failure.empty()) return library;
    throw SettingError("run.math", "is \"fast\", which needs cuBLAS: " + library.failure);
}

template <class Function, class... Arguments>
void call(const char* name, Arguments... arguments) {
    static auto* const function = cublas_library().find<Function>(name);
    if (const cublasStatus_t status = function(arguments...); status != CUBLAS_STATUS_SUCCESS)
        throw RunError(
            fmt::format("cuBLAS: {} failed with status {}", name, static_cast<int>(status)));
}

}  // namespace

Cublas::Cublas(const Stream& stream) {
    call<decltype(cublasCreate_v2)>("cublasCreate_v2", &handle_);
    call<decltype(cublasSetStream_v2)>("cublasSetStream_v2", handle_, stream.get());
    call<decltype(cublasSetWorkspace_v2)>("cublasSetWorkspace_v2", handle_, workspace_.get(),
                                          workspace_floats * sizeof(float));
    use_tf32(true);
}

Cublas::~Cublas() {
    try {
        call<decltype(cublasDestroy_v2)>("cublasDestroy_v2", handle_);
    } catch (const Error&) {
        // Destroying the handle fails only after a GPU fault, which another call reports.
    }
}

void Cublas::use_tf32(bool on) const {
    call<decltype(cublasSetMathMode)>("cublasSetMathMode", handle_,
                                      on ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH);
}

void Cublas::multiply(MatrixShape shape, Index terms, Factor a, Factor b, float* out,
                      Index stride) const {
    constexpr std::array<float, 2> factors{1, 0};
    call<decltype(cublasSetPointerMode_v2)>("cublasSetPointerMode_v2", handle_,
                                            CUBLAS_POINTER_MODE_HOST);
    gemm(shape, terms, a, b, out, stride, factors.data());
}

void Cublas::add_product(MatrixShape shape, Index terms, Factor a, Factor b, float* out,
                         Index stride, const float* factors) const {
    call<decltype(cublasSetPointerMode_v2)>("cublasSetPointerMode_v2", handle_,
                                            CUBLAS_POINTER_MODE_DEVICE);
    gemm(shape, terms, a, b, out, stride, factors);
}

void Cublas::gemm(MatrixShape shape, Index terms, Factor a, Factor b, float* out, Index stride,
                  const float* factors) const {
    const auto way = [](Factor factor) { return factor.transposed ? CUBLAS_OP_T : CUBLAS_OP_N; };
    const auto small = [](Index size) { return static_cast<int>(size); };
    // cuBLAS is column-major and sees each matrix transposed, so ask it for b' a'.
    call<decltype(cublasSgemm_v2)>("cublasSgemm_v2", handle_, way(b), way(a), small(shape.columns),
                                   small(shape.rows), small(terms), factors, b.data,
                                   small(b.stride), a.data, small(a.stride), factors + 1, out,
                                   small(stride));
}

}  // namespace ganglion::gpu
