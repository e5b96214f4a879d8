// The CUDA back end's own source, under the emulator.

#include "backend/cuda/walk.cuh"
#include "tests/support/backends.hpp"
#include "tests/support/emulator/emulator.hpp"
#include "tests/support/gpu_guises.hpp"

namespace ganglion::testing {
namespace {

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
                emulator::settings().order = order;
                const auto gpu = gpu_with(1);
                disguise(*gpu, round + 3 * order);
                BOOST_TEST_INFO(trial.name << ", round " << round << " in order " << order);
                BOOST_REQUIRE(same_bits(trial.run(*gpu, Draws(round)), expected));
                // A kernel that is wrong would otherwise hide behind the one that takes its place.
                BOOST_TEST_INFO(trial.name << ", round " << round << " in order " << order);
                BOOST_REQUIRE(
                    dynamic_cast<gpu::CudaBackend&>(*gpu).tensor_cores().failed_trials().empty());
            }
        }
    }
}

BOOST_AUTO_TEST_CASE(a_walk_is_exact_up_to_its_last_turn) {
    constexpr Index last = (Index{1} << 31) - 1;
    Draws draws(0);
    const auto loop = [&] {
        return gpu::Walk::Loop{draws.between(1, Index{1} << draws.between(0, 30)),
                               draws.between(-1000, 1000)};
    };
    for (int round = 0; round < 10000; ++round) {
        const std::array loops{loop(), loop(), loop()};
        const gpu::Walk walk = gpu::Walk(loops[0], loops[1], loops[2], 77).from(5);
        const Index last_start = last - last % loops[0].count;
        for (const Index turn : {draws.between(0, last), last_start - 1, last_start, last}) {
            Index offset = 5;
            Index rest = turn;
            for (const auto [count, stride] : loops) {
                offset += rest % count * stride;
                rest /= count;
            }
            BOOST_REQUIRE(walk(turn) == static_cast<unsigned>(offset + rest * 77));
        }
    }
}

BOOST_AUTO_TEST_CASE(a_product_is_split_only_if_its_tiles_leave_the_gpu_idle) {
    const auto backend = gpu_with(132);
    const auto tiling_of = [&](const gpu::Product& product) {
        const gpu::Tiling tiling = gpu::choose_tiling(device_of(*backend), product, 128);
        return std::pair(tiling.shape.columns, tiling.parts(product));
    };
    BOOST_CHECK(tiling_of({4096, 4096, 4096, 32}) == std::pair(64, Index{1}));
    BOOST_CHECK(tiling_of({4096, 64, 4096, 256}) == std::pair(64, Index{8}));
    BOOST_CHECK(tiling_of({76, 16, 32768, 1024}) == std::pair(16, Index{32}));
    device_of(*backend).tile_columns = 32;
    BOOST_CHECK(tiling_of({4096, 4096, 4096, 32}) == std::pair(32, Index{1}));
}

BOOST_AUTO_TEST_CASE(one_launch_has_all_groups_and_phases_or_sample_leaves) {
    const auto backend = gpu_with(1);
    const Buffer zeros = backend->allocate(10000);
    const Buffer out = backend->allocate(10000);
    const auto image = [](const Buffer& buffer, const Region& region) {
        return Image{buffer.get(), {{0, 4}, region.rows, region.columns}, 5};
    };
    const SlidingWindow window{{3, 2, 1}, {}, {3, 2, 1}};
    const Region region{{0, 1}, {0, 1}, {0, 4}};
    const Region inputs = window.inputs(region);
    const std::size_t before = emulator::settings().launches;
    backend->run(ConvInputGradient{window,
                                   image(zeros, window.outputs(inputs)),
                                   image(out, inputs),
                                   zeros.get(),
                                   {0, 2},
                                   2,
                                   2});
    backend->run(ConvWeightGradient{
        window, image(zeros, inputs), image(zeros, region), {region.rows, 2, out.get(), 10000}, 2});
    backend->wait();
    BOOST_TEST(emulator::settings().launches - before == 2);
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
