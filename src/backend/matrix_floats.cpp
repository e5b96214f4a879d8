// This is separate from backend.cpp, so that a program can link it without the OpenMP back end.

#include "backend/gpu.hpp"
#include "backend/openmp/panels.hpp"

namespace ganglion {

Index matrix_floats(BackendKind kind, MatrixShape shape) {
    if (kind == BackendKind::openmp) return Panels(shape).floats();
    return shape.rows * (kind == BackendKind::cuda ? gpu::row_stride(shape) : shape.columns);
}

MatrixOrder matrix_order(BackendKind kind, MatrixShape shape) {
    if (kind == BackendKind::openmp) return {Panels(shape).width, Panels(shape).offset(1, 0)};
    return {matrix_floats(kind, {1, shape.columns}), 0};
}

}  // namespace ganglion
