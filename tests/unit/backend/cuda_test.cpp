// The CUDA back end's own source, under the emulator.

#include "tests/support/backends.hpp"
#include "tests/support/emulator/emulator.hpp"

namespace ganglion::testing {
namespace {

/// How a product is cut up depends on the number of multiprocessors, and no result may.
std::unique_ptr<Backend> gpu_with(int processors, Math math = Math::exact) {
    emulator::settings().processors = processors;
    return make_backend({.backend = BackendKind::cuda, .math = math});
}

}  // namespace

BOOST_AUTO_TEST_SUITE(cuda)

BOOST_AUTO_TEST_CASE(every_kernel_gives_the_reference_bits_in_both_orders) {
    const auto reference = reference_backend();
    for (const KernelTrial& trial : kernel_trials()) {
        for (int round = 0; round < trial.rounds; ++round) {
            const std::vector<float> expected = trial.run(*reference, Draws(round));
            for (const auto order :
                 {emulator::Settings::ascending, emulator::Settings::descending}) {
                const int processors = std::array{1, 132, 1, 5}.at((round + order) % 4);
                emulator::settings().order = order;
                BOOST_TEST_INFO(trial.name << ", round " << round << " on " << processors);
                BOOST_REQUIRE(same_bits(trial.run(*gpu_with(processors), Draws(round)), expected));
            }
        }
    }
}

BOOST_AUTO_TEST_CASE(fast_math_is_near_the_reference_and_not_equal) {
    const auto fast = gpu_with(4, Math::fast);
    for (int round = 0; round < 40; ++round) {
        const double error = fast_math_error(*fast, *reference_backend(), Draws(round));
        BOOST_CHECK(0 < error && error < fast_math_bound);
    }
}

BOOST_AUTO_TEST_CASE(long_transfers_go_in_pieces) {
    const auto backend = gpu_with(4);
    const std::vector<float> values = Draws(1).reals(9'500'001);
    std::vector<float> back;
    append(back, *backend, uploaded(*backend, values), std::ssize(values));
    BOOST_CHECK(same_bits(back, values));
}

BOOST_AUTO_TEST_CASE(a_full_gpu_is_an_error_that_says_so) {
    const auto backend = gpu_with(4);
    BOOST_CHECK(fails_with<RunError>([&] { backend->allocate(Index{1} << 40); },
                                     "the GPU is out of memory, with 4"));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
