#pragma once

// Random calls of every kernel. They need no test framework, so that tools/gpu-check has them too.

#include <cstring>

#include "backend/backend.hpp"
#include "backend/task.hpp"
#include "tests/support/draws.hpp"

namespace ganglion::testing {

struct KernelTrial {
    const char* name;
    int rounds;
    /// Returns all that the kernels wrote. With equal draws, each back end must give the same.
    std::vector<float> (*run)(Backend&, Draws);
};

// Each of these has a file in trials/.
std::vector<KernelTrial> dense_trials();
std::vector<KernelTrial> value_trials();
std::vector<KernelTrial> image_trials();
std::vector<KernelTrial> attention_trials();
std::vector<KernelTrial> bfloat16_trials();

inline std::vector<KernelTrial> kernel_trials() {
    std::vector<KernelTrial> all;
    for (const auto& list :
         {dense_trials(), value_trials(), image_trials(), attention_trials(), bfloat16_trials()})
        all.insert(all.end(), list.begin(), list.end());
    return all;
}

/// The largest error of a dense layer's three products, each as a share of its values' RMS.
double fast_math_error(Backend& fast, Backend& exact, Draws draws);
/// TF32 rounds each factor by up to 2^-11, or cuts it by up to 2^-10.
constexpr double fast_math_bound = 0.004;

inline Buffer uploaded(Backend& backend, const std::vector<float>& values) {
    Buffer buffer = backend.allocate(std::ssize(values));
    backend.upload(values, buffer.get());
    return buffer;
}

/// A matrix in the back end's own order, from plain rows.
inline Buffer uploaded(Backend& backend, MatrixShape shape, const std::vector<float>& rows) {
    const MatrixOrder order = matrix_order(backend.kind, shape);
    std::vector<float> stored(matrix_floats(backend.kind, shape));
    for (Index i = 0; i < std::ssize(rows); ++i)
        stored[order.at(i / shape.columns, i % shape.columns)] = rows[i];
    return uploaded(backend, stored);
}

inline std::vector<float> rows_of(Backend& backend, MatrixShape shape, const float* matrix) {
    const MatrixOrder order = matrix_order(backend.kind, shape);
    std::vector<float> stored(matrix_floats(backend.kind, shape));
    backend.download(matrix, stored);
    std::vector<float> rows(shape.rows * shape.columns);
    for (Index i = 0; i < std::ssize(rows); ++i)
        rows[i] = stored[order.at(i / shape.columns, i % shape.columns)];
    return rows;
}

/// A value that kernels read from the back end's memory.
template <class Value>
class Uploaded {
public:
    Uploaded(Backend& backend, const Value& value) {
        std::vector<float> floats(sizeof(Value) / sizeof(float));
        std::memcpy(floats.data(), &value, sizeof(Value));
        buffer_ = uploaded(backend, floats);
    }

    Value* get() const { return reinterpret_cast<Value*>(buffer_.get()); }

private:
    Buffer buffer_ = no_buffer();
};

/// The Sequence of each of attention's tokens. Often each sample is one, and otherwise they have
/// any lengths.
inline std::vector<Sequence> some_sequences(Draws& draws, Index samples, Index length) {
    const bool are_whole = draws.between(0, 1) == 0;
    std::vector<Sequence> list;
    while (std::ssize(list) < samples * length) {
        const auto first = static_cast<std::int32_t>(list.size());
        const Index most = length - first % length;
        const auto count =
            static_cast<std::int32_t>(are_whole ? most : std::min(most, draws.between(1, length)));
        list.resize(first + count, {first, count, 0, first});
    }
    return list;
}

/// Gives each sequence some earlier keys, in a cache. Returns whether each of its columns is in
/// use.
inline std::vector<bool> place_in_cache(Draws& draws, std::vector<Sequence>& list,
                                        Index most_earlier) {
    std::vector<bool> used;
    for (auto own = list.begin(); own != list.end(); own += own->length) {
        Sequence placed = *own;
        placed.first_position =
            static_cast<std::int32_t>(draws.between(0, draws.between(0, most_earlier)));
        placed.first_key = static_cast<std::int32_t>(used.size());
        used.resize(used.size() + placed.first_position + placed.length, true);
        used.resize(
            round_up(std::ssize(used) + draws.between(0, 1), draws.between(0, 1) == 0 ? 1 : 8),
            false);
        std::fill_n(own, placed.length, placed);
    }
    return used;
}

inline Buffer uploaded_sequences(Backend& backend, const std::vector<Sequence>& list) {
    std::vector<float> floats(list.size() * sizeof(Sequence) / sizeof(float));
    std::memcpy(floats.data(), list.data(), list.size() * sizeof(Sequence));
    return uploaded(backend, floats);
}

/// A third of causal attention has a window.
inline Index some_window(Draws& draws, bool causal, Index length) {
    return causal && draws.between(0, 2) == 0 ? draws.between(1, length) : (Index{1} << 31) - 1;
}

inline Update some_update(Draws& draws) {
    const bool plain = draws.between(0, 2) == 0;
    if (plain) return {.rate = 0.1F};
    return {static_cast<Update::Kind>(draws.between(0, 3)),
            0.1F,
            0.7F,
            0.01F,
            0.99F,
            0.9F,
            0.99F,
            0.1F,
            0.01F,
            1.5F,
            1e-8F};
}

inline void append(std::vector<float>& results, Backend& backend, const Buffer& buffer,
                   Index count) {
    results.resize(results.size() + count);
    backend.download(buffer.get(), std::span(results).last(count));
}

}  // namespace ganglion::testing
