// cuBLASLt is column-major and sees each of our matrices transposed, so our right factor is its
// first operand. A product's leaves are its batches.

#include "backend/cuda/bfloat16/cublas_lt.hpp"

#include <cublasLt.h>

#include "backend/cuda/shared_library.hpp"

namespace ganglion::gpu {
namespace {

const SharedLibrary& lt_library() {
    static const SharedLibrary library(fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR),
                                       "cublasLtMatmul");
    return library;
}

/// A function of the library, by its name.
#define GANGLION_LT(name) lt_library().find<decltype(name)>(#name)

void check_lt(cublasStatus_t status) {
    if (status != CUBLAS_STATUS_SUCCESS)
        throw RunError(fmt::format("cuBLASLt failed with status {}", static_cast<int>(status)));
}

/// The stride of a nest of one loop. With none, any stride would do.
Index stride_of(const Nest& nest, Index width) {
    return nest.loops.empty() ? round_up(width, 8) : nest.loops[0].stride;
}

/// A matrix as the library counts it: `inner` values lie side by side.
struct LtMatrix {
    Index inner;
    Index outer;
    Index stride;
    Index batch_stride;
};

LtMatrix matrix_of(const RoundedProduct& task, const ProductFactor& factor) {
    const bool is_across = lies_across(task, factor);
    const Index inner = is_across ? factor.lines.count() : task.leaf();
    const Nest& slow = is_across ? factor.terms : factor.lines;
    return {inner, slow.count(), stride_of(slow, inner), factor.leaf_stride};
}

/// The library's own epilogues cannot add a bias in float32 to each of our rows.
bool is_stored_directly(const RoundedProduct& task) {
    const StoredOut first = task.out.values().from(task.out.first);
    return task.leaves() == 1 && task.bias == nullptr && task.activation == Activation::identity &&
           task.out.rows.loops.size() <= 1 && stride_of(task.out.rows, task.columns()) % 8 == 0 &&
           std::bit_cast<std::uintptr_t>(first.data) % 16 == 0;
}

/// Of the sums of one leaf, as finish_parts() reads them.
Index part_floats(const RoundedProduct& task) { return task.rows() * round_up(task.columns(), 4); }

template <class Handle>
using LtHandle = std::shared_ptr<std::remove_pointer_t<Handle>>;

LtHandle<cublasLtMatrixLayout_t> make_layout(LtMatrix matrix, Precision precision, Index batches) {
    cublasLtMatrixLayout_t made = nullptr;
    check_lt(GANGLION_LT(cublasLtMatrixLayoutCreate)(
        &made, precision == Precision::float32 ? CUDA_R_32F : CUDA_R_16BF, matrix.inner,
        matrix.outer, matrix.stride));
    LtHandle<cublasLtMatrixLayout_t> layout(made, GANGLION_LT(cublasLtMatrixLayoutDestroy));
    if (batches == 1) return layout;
    auto* const set = GANGLION_LT(cublasLtMatrixLayoutSetAttribute);
    const auto count = static_cast<std::int32_t>(batches);
    check_lt(set(made, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count, sizeof count));
    check_lt(set(made, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &matrix.batch_stride,
                 sizeof matrix.batch_stride));
    return layout;
}

/// The library's description of one shape of product.
struct LtProduct {
    bool is_direct;
    LtHandle<cublasLtMatmulDesc_t> operation;
    LtHandle<cublasLtMatrixLayout_t> first;
    LtHandle<cublasLtMatrixLayout_t> second;
    LtHandle<cublasLtMatrixLayout_t> result;

    explicit LtProduct(const RoundedProduct& task)
        : is_direct(is_stored_directly(task)),
          first(make_layout(matrix_of(task, task.right), Precision::bfloat16, task.leaves())),
          second(make_layout(matrix_of(task, task.left), Precision::bfloat16, task.leaves())) {
        const Index stride =
            is_direct ? stride_of(task.out.rows, task.columns()) : round_up(task.columns(), 4);
        result = make_layout({task.columns(), task.rows(), stride, part_floats(task)},
                             is_direct ? task.out.precision : Precision::float32, task.leaves());
        cublasLtMatmulDesc_t made = nullptr;
        check_lt(GANGLION_LT(cublasLtMatmulDescCreate)(&made, CUBLAS_COMPUTE_32F, CUDA_R_32F));
        operation = {made, GANGLION_LT(cublasLtMatmulDescDestroy)};
        const auto transpose = [&](cublasLtMatmulDescAttributes_t which, bool wanted) {
            const cublasOperation_t way = wanted ? CUBLAS_OP_T : CUBLAS_OP_N;
            check_lt(GANGLION_LT(cublasLtMatmulDescSetAttribute)(made, which, &way, sizeof way));
        };
        transpose(CUBLASLT_MATMUL_DESC_TRANSA, !lies_across(task, task.right));
        transpose(CUBLASLT_MATMUL_DESC_TRANSB, lies_across(task, task.left));
    }
};

LtHandle<cublasLtMatmulPreference_t> make_preference(std::uint64_t workspace_bytes) {
    cublasLtMatmulPreference_t made = nullptr;
    check_lt(GANGLION_LT(cublasLtMatmulPreferenceCreate)(&made));
    LtHandle<cublasLtMatmulPreference_t> preference(made,
                                                    GANGLION_LT(cublasLtMatmulPreferenceDestroy));
    const auto set = [&](cublasLtMatmulPreferenceAttributes_t which, auto value) {
        check_lt(
            GANGLION_LT(cublasLtMatmulPreferenceSetAttribute)(made, which, &value, sizeof value));
    };
    set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_bytes);
    // A kernel that splits the terms would only fail its trial.
    set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, std::uint32_t{CUBLASLT_REDUCTION_SCHEME_NONE});
    for (const auto which :
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES})
        set(which, std::uint32_t{16});
    return preference;
}

}  // namespace

std::unique_ptr<CublasLt> CublasLt::open(Device& device) {
    cublasLtHandle_t handle = nullptr;
    if (!lt_library().failure.empty() ||
        GANGLION_LT(cublasLtCreate)(&handle) != CUBLAS_STATUS_SUCCESS)
        return nullptr;
    return std::make_unique<CublasLt>(device, handle);
}

CublasLt::~CublasLt() {
    try {
        GANGLION_LT(cublasLtDestroy)(handle_);
    } catch (const Error&) {
        // A library that lacks the function has nothing to free.
    }
}

bool CublasLt::could_take(const RoundedProduct& task) {
    // With fewer terms or results than these, another order of sums might pass by chance.
    constexpr Index fewest_terms = 64;
    constexpr Index fewest_results = 4096;
    constexpr Index most_part_floats = Index{1} << 26;
    const auto is_plain = [&](const ProductFactor& factor) {
        const LtMatrix matrix = matrix_of(task, factor);
        return has_chunks(task, factor) && factor.lines.loops.size() <= 1 &&
               factor.terms.loops.size() <= 1 && matrix.stride >= matrix.inner;
    };
    return task.batches() == 1 && task.terms % task.leaf() == 0 && is_plain(task.left) &&
           is_plain(task.right) && task.leaf() >= fewest_terms &&
           task.rows() * task.columns() >= fewest_results &&
           (is_stored_directly(task) || task.leaves() * part_floats(task) <= most_part_floats);
}

std::vector<ProductKernel> CublasLt::kernels(const RoundedProduct& task) {
    constexpr std::size_t workspace_bytes = workspace_floats * sizeof(float);
    const LtProduct product(task);
    std::array<cublasLtMatmulHeuristicResult_t, 4> guesses{};
    int count = 0;
    // For a shape that it has no kernel for, this fails and leaves the count at 0.
    GANGLION_LT(cublasLtMatmulAlgoGetHeuristic)
    (handle_, product.operation.get(), product.first.get(), product.second.get(),
     product.result.get(), product.result.get(), make_preference(workspace_bytes).get(),
     guesses.size(), guesses.data(), &count);
    std::vector<ProductKernel> list;
    for (int i = 0; i < count; ++i) {
        const auto run = [this, product,
                          algorithm = guesses.at(i).algo](const RoundedProduct& each) {
            static auto* const multiply = GANGLION_LT(cublasLtMatmul);
            constexpr float one = 1;
            constexpr float zero = 0;
            const auto start_of = [](const auto& array) {
                return array.values().from(array.first).data.get();
            };
            float* const out = product.is_direct
                                   ? start_of(each.out)
                                   : device_.scratch.floats(each.leaves() * part_floats(each));
            check_lt(multiply(handle_, product.operation.get(), &one, start_of(each.right),
                              product.first.get(), start_of(each.left), product.second.get(), &zero,
                              out, product.result.get(), out, product.result.get(), &algorithm,
                              workspace_.get(), workspace_bytes, device_.stream.get()));
            if (!product.is_direct) finish_parts(device_, each, out, each.leaves());
        };
        list.push_back({fmt::format("cuBLASLt's choice {}", i + 1), run, true});
    }
    return list;
}

#undef GANGLION_LT

}  // namespace ganglion::gpu
