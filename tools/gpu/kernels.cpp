#include <cmath>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <ganglion/error.hpp>

#include "tests/support/gpu_guises.hpp"
#include "tests/support/kernel_trials.hpp"
#include "tools/gpu/checks.hpp"

namespace ganglion::gpu_check {

using testing::Draws;

void compare_kernels(int rounds) {
    const auto reference = make_backend({.backend = BackendKind::reference});
    const auto gpu = make_backend({.backend = BackendKind::cuda});
    for (const testing::KernelTrial& trial : testing::kernel_trials()) {
        std::size_t values = 0;
        for (int round = 0; round < std::min(rounds, trial.rounds); ++round) {
            const std::vector<float> expected = trial.run(*reference, Draws(round));
            testing::disguise(*gpu, round);
            const std::vector<float> found = trial.run(*gpu, Draws(round));
            for (std::size_t i = 0; i < expected.size(); ++i) {
                if (found.at(i) == expected[i] &&
                    std::signbit(found[i]) == std::signbit(expected[i]))
                    continue;
                throw RunError(fmt::format("{}, round {}: value {} of {} is {}, and should be {}",
                                           trial.name, round, i, expected.size(), found[i],
                                           expected[i]));
            }
            values += expected.size();
        }
        fmt::print("{}: the same bits in {} values on {}\n", trial.name, values, gpu->target());
    }
    const auto& failed = dynamic_cast<gpu::CudaBackend&>(*gpu).tensor_cores().failed_trials();
    if (failed.empty()) return;
    const std::string text = fmt::format("other kernels stood in for {}, which failed a trial",
                                         fmt::join(failed, " and "));
    // Before Hopper, tensor cores are known to compute something else.
    if (testing::device_of(*gpu).generation >= 9) throw RunError(text);
    fmt::print("{}\n", text);
}

void compare_fast_math() {
    const auto reference = make_backend({.backend = BackendKind::reference});
    const auto gpu = make_backend({.backend = BackendKind::cuda, .math = Math::fast});
    double worst = 0;
    for (int round = 0; round < 40; ++round) {
        const double error = testing::fast_math_error(*gpu, *reference, Draws(round));
        if (!(error < testing::fast_math_bound))
            throw RunError(
                fmt::format("fast math, round {}: a product is off by {}", round, error));
        worst = std::max(worst, error);
    }
    fmt::print("fast math: products are within {:.2g} of their RMS\n", worst);
}

}  // namespace ganglion::gpu_check
