#pragma once

// Random calls of every kernel. They need no test framework, so that tools/gpu-check has them too.

#include "backend/backend.hpp"
#include "tests/support/draws.hpp"

namespace ganglion::testing {

struct KernelTrial {
    const char* name;
    int rounds;
    /// Returns all that the kernels wrote. With equal draws, each back end must give the same.
    std::vector<float> (*run)(Backend&, Draws);
};

std::vector<KernelTrial> kernel_trials();

/// The largest error of a dense layer's three products, each as a share of its values' RMS.
double fast_math_error(Backend& fast, Backend& exact, Draws draws);
/// TF32 rounds each factor by up to 2^-11, or cuts it by up to 2^-10.
constexpr double fast_math_bound = 0.004;

inline Buffer uploaded(Backend& backend, const std::vector<float>& values) {
    Buffer buffer = backend.allocate(std::ssize(values));
    backend.upload(values, buffer.get());
    return buffer;
}

inline void append(std::vector<float>& results, Backend& backend, const Buffer& buffer,
                   Index count) {
    results.resize(results.size() + count);
    backend.download(buffer.get(), std::span(results).last(count));
}

}  // namespace ganglion::testing
