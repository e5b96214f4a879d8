#include <cmath>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "backend/cuda/cuda_backend.hpp"
#include "partition/tree.hpp"
#include "tests/support/kernel_trials.hpp"
#include "tools/gpu/checks.hpp"

namespace ganglion::gpu_check {
namespace {

/// A random matrix on the host and on the GPU, by rows.
struct Matrix {
    std::vector<float> host;
    Buffer device;
    Index stride;

    Matrix(Backend& backend, Index rows, Index row_stride)
        : host(testing::Draws(rows).reals(rows * row_stride)),
          device(testing::uploaded(backend, host)),
          stride(row_stride) {}

    float at(bool transposed, Index row, Index column) const {
        return transposed ? host[column * stride + row] : host[row * stride + column];
    }
};

struct Product {
    const char* name;
    MatrixShape shape;
    Index terms;
    Index leaf;
    const Matrix& a;
    bool a_transposed;
    const Matrix& b;
    bool b_transposed;
    Index stride;
    std::function<void()> ours;
};

void check_some_sums(Backend& backend, const Product& product, const float* out) {
    testing::Draws draws(0);
    for (int trial = 0; trial < 500; ++trial) {
        const Index row = draws.between(0, product.shape.rows - 1);
        const Index column = draws.between(0, product.shape.columns - 1);
        const float expected = ordered_sum(product.terms, product.leaf, [&](float sum, Index i) {
            return std::fma(product.a.at(product.a_transposed, row, i),
                            product.b.at(product.b_transposed, i, column), sum);
        });
        float found = 0;
        backend.download(out + row * product.stride + column, {&found, 1});
        if (found != expected) {
            throw RunError(fmt::format("{} [{}, {}] is {}, and should be {}", product.name, row,
                                       column, found, expected));
        }
    }
}

void time_product(Backend& backend, const Product& product, float* out, double seconds) {
    constexpr int repeats = 4;  // so that launches overlap with work
    const double teraflops =
        2e-12 * repeats *
        static_cast<double>(product.shape.rows * product.shape.columns * product.terms);
    const double ours = median_seconds(seconds, [&] {
        for (int i = 0; i < repeats; ++i) product.ours();
        backend.wait();
    });
    check_some_sums(backend, product, out);
    const gpu::Stream stream;
    const gpu::Cublas cublas(stream);
    cublas.use_tf32(false);
    const double theirs = median_seconds(seconds, [&] {
        for (int i = 0; i < repeats; ++i) {
            cublas.multiply(product.shape, product.terms,
                            {product.a.device.get(), product.a.stride, product.a_transposed},
                            {product.b.device.get(), product.b.stride, product.b_transposed}, out,
                            product.stride);
        }
        stream.wait();
    });
    fmt::print("  {:16} {:6.2f} TFLOP/s, cuBLAS {:6.2f}: {:.2f} of it\n", product.name,
               teraflops / ours, teraflops / theirs, theirs / ours);
}

}  // namespace

void time_products(MatrixShape shape, Index samples, double seconds) {
    constexpr Index grain = 32;
    const auto gpu = make_backend({.backend = BackendKind::cuda});
    const Matrix weights(*gpu, shape.rows, gpu::row_stride(shape));
    const Matrix input(*gpu, shape.columns, samples);
    const Matrix delta(*gpu, shape.rows, samples);
    const Buffer bias = gpu->allocate(shape.rows);
    const Buffer out = gpu->allocate(
        std::max(shape.rows * weights.stride, (shape.rows + shape.columns) * samples));
    const auto forward = [&] {
        gpu->dense_forward(
            {shape, samples, weights.device.get(), bias.get(), input.device.get(), out.get()});
    };
    const auto backward = [&](bool of_weights) {
        gpu->dense_backward({shape,
                             {0, shape.rows},
                             samples,
                             grain,
                             grain,
                             {weights.device.get(), out.get()},
                             input.device.get(),
                             delta.device.get(),
                             of_weights ? nullptr : out.get(),
                             nullptr,
                             of_weights ? 0 : shape.rows});
    };
    fmt::print("{} neurons, {} inputs, batch {}\n", shape.rows, shape.columns, samples);
    for (const Product& product : {Product{"forward",
                                           {shape.rows, samples},
                                           shape.columns,
                                           input_leaf,
                                           weights,
                                           false,
                                           input,
                                           false,
                                           samples,
                                           forward},
                                   Product{"input gradient",
                                           {shape.columns, samples},
                                           shape.rows,
                                           grain,
                                           weights,
                                           true,
                                           delta,
                                           false,
                                           samples,
                                           [&] { backward(false); }},
                                   Product{"weight gradient", shape, samples, grain, delta, false,
                                           input, true, weights.stride, [&] { backward(true); }}})
        time_product(*gpu, product, out.get(), seconds);
}

}  // namespace ganglion::gpu_check
