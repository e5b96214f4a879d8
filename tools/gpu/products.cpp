#include <cmath>

#include <fmt/ranges.h>
#include <ganglion/error.hpp>

#include "partition/tree.hpp"
#include "tests/support/kernel_trials.hpp"
#include "tools/gpu/tile_timing.hpp"

namespace ganglion::gpu_check {
namespace {

constexpr int widest_dense_tile = 128;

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

void check_some_sums(const Product& product, const std::vector<float>& results) {
    testing::Draws draws(0);
    for (int trial = 0; trial < 500; ++trial) {
        const Index row = draws.between(0, product.shape.rows - 1);
        const Index column = draws.between(0, product.shape.columns - 1);
        const float expected = ordered_sum(product.terms, product.leaf, [&](float sum, Index i) {
            return std::fma(product.a.at(product.a_transposed, row, i),
                            product.b.at(product.b_transposed, i, column), sum);
        });
        const float found = results[row * product.stride + column];
        if (found != expected) {
            throw RunError(fmt::format("{} [{}, {}] is {}, and should be {}", product.name, row,
                                       column, found, expected));
        }
    }
}

double cublas_seconds(const Product& product, float* out, double seconds) {
    const gpu::Stream stream;
    const gpu::Cublas cublas(stream);
    cublas.use_tf32(false);
    const auto multiply = [&] {
        cublas.multiply(product.shape, product.terms,
                        {product.a.device.get(), product.a.stride, product.a_transposed},
                        {product.b.device.get(), product.b.stride, product.b_transposed}, out,
                        product.stride);
    };
    return seconds_of(seconds, multiply, [&] { stream.wait(); });
}

void time_product(Backend& gpu, Index samples, const Product& product, float* out, double seconds) {
    const std::vector<double> times =
        time_tiles(gpu, widest_dense_tile, seconds, product.ours,
                   std::span(out, product.shape.rows * product.stride),
                   [&](const std::vector<float>& results) { check_some_sums(product, results); });
    const double theirs = cublas_seconds(product, out, seconds);
    const Index multiply_adds = product.shape.rows * product.shape.columns * product.terms;
    fmt::print("| {} | {} | {:.1f} |", samples, product.name,
               2e-12 * static_cast<double>(multiply_adds) / theirs);
    for (const double time : times) fmt::print(" {:.2f} |", theirs / time);
    fmt::print("\n");
}

void time_batch(MatrixShape shape, Index samples, double seconds) {
    constexpr Index grain = 32;
    const auto gpu = make_backend({.backend = BackendKind::cuda});
    const Matrix weights(*gpu, shape.rows, gpu::row_stride(shape));
    const Matrix input(*gpu, shape.columns, samples);
    const Matrix delta(*gpu, shape.rows, samples);
    const Buffer bias = gpu->allocate(shape.rows);
    const Buffer out = gpu->allocate(
        std::max(shape.rows * weights.stride, (shape.rows + shape.columns) * samples));
    const auto forward = [&] {
        gpu->run(DenseForward{shape, samples, weights.device.get(), bias.get(), input.device.get(),
                              out.get()});
    };
    const auto backward = [&](bool of_weights) {
        gpu->run(DenseBackward{shape,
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
        time_product(*gpu, samples, product, out.get(), seconds);
}

}  // namespace

void time_products(MatrixShape shape, std::span<const Index> batches, double seconds) {
    fmt::print(
        "Products of a {} × {} layer as a share of cuBLAS's speed in float32, by the shape of "
        "their tiles:\n\n",
        shape.rows, shape.columns);
    print_table_head({"Batch", "Product", "cuBLAS, TFLOP/s"}, widest_dense_tile);
    for (const Index samples : batches) time_batch(shape, samples, seconds);
}

}  // namespace ganglion::gpu_check
