#pragma once

// A RoundedProduct as a kernel's argument.

#include "backend/cuda/bfloat16/tensor_cores.hpp"
#include "backend/cuda/sinks.cuh"
#include "backend/cuda/walk.cuh"

namespace ganglion::gpu {

inline Walk walk_of(const Nest& nest) {
    std::array<Walk::Loop, 4> loops{};
    for (std::size_t i = 0; i < nest.loops.size(); ++i)
        loops.at(i) = {nest.loops[i].count, nest.loops[i].stride};
    return {loops[0], loops[1], loops[2], loops[3].stride};
}

struct DeviceFactor {
    StoredIn values;
    Walk batches;
    Walk lines;
    Walk terms;
    unsigned leaf_stride;
    unsigned line_count;
    bool has_chunks;  ///< see has_chunks()

    DeviceFactor(const RoundedProduct& task, const ProductFactor& factor)
        : values(factor.values()),
          batches(walk_of(factor.batches).from(factor.first)),
          lines(walk_of(factor.lines)),
          terms(walk_of(factor.terms)),
          leaf_stride(static_cast<unsigned>(factor.leaf_stride)),
          line_count(static_cast<unsigned>(factor.lines.count())),
          has_chunks(gpu::has_chunks(task, factor)) {}

    // A value lies at the sum of these two, modulo 2^32.
    __device__ unsigned line_at(unsigned batch, unsigned line) const {
        return batches(batch) + lines(line);
    }
    __device__ unsigned term_at(unsigned leaf, unsigned term) const {
        return leaf * leaf_stride + terms(term);
    }
};

/// Adds the bias, applies the activation function, and stores the results.
struct ResultSink {
    using Held = Quad;

    StoredOut values;
    Walk batches;
    Walk rows;
    const float* bias;
    unsigned columns;
    bool bias_by_column;
    Activation activation;

    explicit ResultSink(const RoundedProduct& task)
        : values(task.out.values()),
          batches(walk_of(task.out.batches).from(task.out.first)),
          rows(walk_of(task.out.rows)),
          bias(task.bias),
          columns(static_cast<unsigned>(task.columns())),
          bias_by_column(task.bias_by_column),
          activation(task.activation) {}

    __device__ unsigned offset(Place place) const {
        return batches(place.batch) + rows(place.row) + place.column;
    }
    __device__ Held fetch(Place place) const {
        if (bias == nullptr) return {};
        if (bias_by_column)
            return Quad::load(bias + place.batch * columns + place.column, place.count);
        const float own = bias[place.row];
        return {{own, own, own, own}};
    }
    __device__ void put(Place place, const Quad& sums, const Held& added) const {
        fused_activation(activation, sums + added).store(values, offset(place), place.count);
    }
};

struct DeviceProduct {
    DeviceFactor left;
    DeviceFactor right;
    ResultSink sink;
    unsigned leaves;
    unsigned leaf_terms;
    unsigned last_leaf_terms;

    explicit DeviceProduct(const RoundedProduct& task)
        : left(task, task.left),
          right(task, task.right),
          sink(task),
          leaves(static_cast<unsigned>(std::max<Index>(task.leaves(), 1))),
          leaf_terms(static_cast<unsigned>(task.leaf())),
          last_leaf_terms(static_cast<unsigned>(task.terms_of(leaves - 1))) {}

    __device__ unsigned terms_of(unsigned leaf) const {
        return leaf + 1 < leaves ? leaf_terms : last_leaf_terms;
    }
};

}  // namespace ganglion::gpu
