#pragma once

#include "backend/openmp/openmp_backend.hpp"
#include "tests/support/check.hpp"
#include "tests/support/kernel_trials.hpp"

namespace ganglion::testing {

inline std::unique_ptr<Backend> reference_backend() {
    return make_backend({.backend = BackendKind::reference, .threads = 1});
}

/// Every SIMD target that this machine runs, on one thread and on three. The three pretend to have
/// a tiny cache and use every chance to share work, so that small tasks are cut as large ones are.
inline std::vector<std::unique_ptr<Backend>> tuned_backends() {
    std::vector<std::unique_ptr<Backend>> backends;
    for (Kernels kernels : available_kernels()) {
        backends.push_back(make_backend({.threads = 1, .simd = kernels.name}));
        kernels.first_cache_floats = 4096;
        kernels.cache_floats = 4096;
        kernels.thread_work = 2000;
        backends.push_back(std::make_unique<OpenmpBackend>(3, kernels));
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
