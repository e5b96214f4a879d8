#pragma once

#include "backend/openmp/kernels.hpp"
#include "tests/support/check.hpp"
#include "tests/support/kernel_trials.hpp"

namespace ganglion::testing {

inline std::unique_ptr<Backend> reference_backend() {
    return make_backend({.backend = BackendKind::reference, .threads = 1});
}

/// Every SIMD target that this machine runs, on one thread and on three.
inline std::vector<std::unique_ptr<Backend>> tuned_backends() {
    std::vector<std::unique_ptr<Backend>> backends;
    for (const Kernels& kernels : available_kernels()) {
        for (const Index threads : {1, 3})
            backends.push_back(make_backend({.threads = threads, .simd = kernels.name}));
    }
    return backends;
}

/// `compute(backend, draws)` returns some results. Each back end must give the reference's.
template <class Compute>
void check_against_reference(int trials, Compute compute) {
    const auto reference = reference_backend();
    const auto backends = tuned_backends();
    for (int trial = 0; trial < trials; ++trial) {
        const std::vector<float> expected = compute(*reference, Draws(trial));
        for (const auto& backend : backends) {
            BOOST_TEST_INFO("trial " << trial << " on " << backend->target());
            BOOST_REQUIRE(same_bits(compute(*backend, Draws(trial)), expected));
        }
    }
}

}  // namespace ganglion::testing
