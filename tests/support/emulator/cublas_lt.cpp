// cuBLASLt's product as its manual defines it, on the emulated tensor cores. Like the real library,
// it may sum in any order: its first choice splits the terms of its last 16 x 16 results in two.
// Its second ignores the distance between the batches of its operands.

#include <cublasLt.h>

#include "tests/support/emulator/tensor_core_sum.hpp"

// NOLINTBEGIN(readability-identifier-naming)

struct cublasLtContext {};
struct cublasLtMatmulPreferenceOpaque_t {};

struct cublasLtMatmulDescOpaque_t {
    std::array<cublasOperation_t, 2> ways{};
};

struct cublasLtMatrixLayoutOpaque_t {
    ganglion::Precision precision;
    std::int64_t rows;
    std::int64_t columns;
    std::int64_t stride;
    std::int32_t batches = 1;
    std::int64_t batch_stride = 0;
};

namespace {

template <class Value>
cublasStatus_t set_attribute(Value& field, const void* value, std::size_t bytes) {
    if (bytes != sizeof field) return CUBLAS_STATUS_INVALID_VALUE;
    std::memcpy(&field, value, bytes);
    return CUBLAS_STATUS_SUCCESS;
}

template <class Object>
cublasStatus_t destroy(Object* object) {
    delete object;
    return CUBLAS_STATUS_SUCCESS;
}

/// A matrix in column-major order, or its transpose.
struct LtOperand {
    const void* data;
    cublasLtMatrixLayoutOpaque_t layout;
    bool is_transposed;

    std::int64_t rows() const { return is_transposed ? layout.columns : layout.rows; }
    std::int64_t columns() const { return is_transposed ? layout.rows : layout.columns; }
    bool is_valid() const {
        const std::int64_t stride_bytes = layout.stride * ganglion::bytes_of(layout.precision);
        return layout.stride >= layout.rows &&
               (reinterpret_cast<std::intptr_t>(data) | stride_bytes) % 16 == 0;
    }
    ganglion::StoredOut at(std::int64_t batch, std::int64_t row, std::int64_t column) const {
        if (is_transposed) std::swap(row, column);
        return ganglion::StoredOut(static_cast<float*>(const_cast<void*>(data)), layout.precision)
            .from(batch * layout.batch_stride + column * layout.stride + row);
    }
};

float chain(const LtOperand& a, const LtOperand& b, std::array<std::int64_t, 3> place,
            ganglion::Range terms) {
    const auto [batch, row, column] = place;
    float sum = 0;
    for (std::int64_t first = terms.begin; first < terms.end; first += 16) {
        emulator::Terms left{};
        emulator::Terms right{};
        for (int k = 0; k < 16 && first + k < terms.end; ++k) {
            left[k] = a.at(batch, row, first + k)[0];
            right[k] = b.at(batch, first + k, column)[0];
        }
        sum = emulator::tensor_core_sum(sum, left, right);
    }
    return sum;
}

void multiply(const LtOperand& a, const LtOperand& b, const LtOperand& d, bool splits_terms) {
    const emulator::Opening opening({a.data, b.data, d.data});
    const std::int64_t terms = a.columns();
    for (std::int64_t batch = 0; batch < d.layout.batches && emulator::status() == cudaSuccess;
         ++batch) {
        for (std::int64_t i = 0; i < d.rows() * d.columns(); ++i) {
            const std::array place{batch, i % d.rows(), i / d.rows()};
            const bool is_split =
                splits_terms && place[1] + 16 >= d.rows() && place[2] + 16 >= d.columns();
            const std::int64_t middle = is_split ? terms / 32 * 16 : 0;
            d.at(batch, place[1], place[2])
                .set(0, chain(a, b, place, {0, middle}) + chain(a, b, place, {middle, terms}));
        }
    }
}

}  // namespace

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
    *handle = new cublasLtContext;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation,
                                        cublasComputeType_t /*sums*/, cudaDataType /*scales*/) {
    *operation = new cublasLtMatmulDescOpaque_t;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          std::uint64_t rows, std::uint64_t columns,
                                          std::int64_t stride) {
    *layout = new cublasLtMatrixLayoutOpaque_t{
        type == CUDA_R_32F ? ganglion::Precision::float32 : ganglion::Precision::bfloat16,
        static_cast<std::int64_t>(rows), static_cast<std::int64_t>(columns), stride};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
    *preference = new cublasLtMatmulPreferenceOpaque_t;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return destroy(handle); }
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
    return destroy(operation);
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
    return destroy(layout);
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
    return destroy(preference);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t which,
                                              const void* value, std::size_t bytes) {
    return set_attribute(operation->ways.at(which), value, bytes);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t which,
                                                const void* value, std::size_t bytes) {
    return which == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT
               ? set_attribute(layout->batches, value, bytes)
               : set_attribute(layout->batch_stride, value, bytes);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t /*preference*/,
                                                    cublasLtMatmulPreferenceAttributes_t which,
                                                    const void* /*value*/, std::size_t bytes) {
    const std::size_t wanted = which == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES ? 8 : 4;
    return bytes == wanted ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t /*operation*/, cublasLtMatrixLayout_t /*a*/,
    cublasLtMatrixLayout_t /*b*/, cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t /*d*/,
    cublasLtMatmulPreference_t /*preference*/, int wanted, cublasLtMatmulHeuristicResult_t* results,
    int* count) {
    *count = std::min(wanted, 3);
    for (int i = 0; i < *count; ++i) results[i].algo = {i == 0, i == 1};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t operation,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* /*c*/, cublasLtMatrixLayout_t /*c_layout*/, void* d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              std::size_t /*workspace_bytes*/, cudaStream_t stream) {
    LtOperand first{a, *a_layout, operation->ways[0] == CUBLAS_OP_T};
    LtOperand second{b, *b_layout, operation->ways[1] == CUBLAS_OP_T};
    const LtOperand result{d, *d_layout, false};
    const bool fits = first.rows() == result.rows() && second.columns() == result.columns() &&
                      first.columns() == second.rows() && a_layout->batches == d_layout->batches &&
                      b_layout->batches == d_layout->batches;
    if (!fits || !first.is_valid() || !second.is_valid() || !result.is_valid() ||
        !emulator::is_device_memory(workspace) || *static_cast<const float*>(alpha) != 1 ||
        *static_cast<const float*>(beta) != 0)
        return CUBLAS_STATUS_INVALID_VALUE;
    if (algorithm->ignores_batch_strides)
        first.layout.batch_stride = second.layout.batch_stride = 0;
    emulator::enqueue(
        stream, [=, splits = algorithm->splits_terms] { multiply(first, second, result, splits); });
    return CUBLAS_STATUS_SUCCESS;
}

// NOLINTEND(readability-identifier-naming)
