#include "backend/random.hpp"
#include "backend/reference/reference_backend.hpp"
#include "backend/tensor.hpp"
#include "tests/support/backends.hpp"

using namespace ganglion;
using namespace ganglion::testing;

BOOST_AUTO_TEST_SUITE(backends)

BOOST_AUTO_TEST_CASE(every_kernel_gives_the_reference_bits) {
    for (const KernelTrial& trial : kernel_trials()) {
        BOOST_TEST_CONTEXT(trial.name) { check_against_reference(trial.rounds, trial.run); }
    }
}

BOOST_AUTO_TEST_CASE(a_forward_sum_is_chains_of_256_and_then_the_bias) {
    // 2^24 + 1 is not a float: a chain that starts from 2^24 loses every 1 that follows.
    std::vector<float> weights(600, 1.0F);
    weights[0] = 0x1p24F;
    const std::vector<float> ones(600, 1.0F);
    const float bias = 2;
    float output = 0;
    ReferenceBackend().run(DenseForward{{1, 600}, 1, weights.data(), &bias, ones.data(), &output});
    BOOST_CHECK_EQUAL(output, 0x1p24F + 256 + 88 + 2);
}

BOOST_AUTO_TEST_CASE(a_sum_that_underflows_is_positive_zero) {
    check_against_reference(20, [](Backend& backend, Draws draws) {
        const Index samples = draws.between(1, 20);
        const Buffer weight = uploaded(backend, {1, 1}, {-1e-30F});
        const Buffer values = uploaded(backend, std::vector(samples, 1e-30F));
        const Buffer output = backend.allocate(samples);
        backend.run(DenseForward{{1, 1},
                                 samples,
                                 weight.get(),
                                 uploaded(backend, {-0.0F}).get(),
                                 values.get(),
                                 output.get()});
        std::vector<float> results;
        append(results, backend, output, samples);
        BOOST_CHECK(same_bits(results, std::vector(samples, 0.0F)));
        return results;
    });
}

BOOST_AUTO_TEST_CASE(nan_passes_through_every_activation) {
    for (const auto& backend : tuned_backends()) {
        for (int kind = 0; kind < 6; ++kind) {
            std::vector<float> values(40, NAN);
            backend->run(
                ApplyActivation{static_cast<Activation>(kind), values.data(), values.data(), 40});
            BOOST_CHECK(std::isnan(values.front()) && std::isnan(values.back()));
        }
    }
}

BOOST_AUTO_TEST_CASE(dropout_keeps_the_mean) {
    std::vector<float> values(100000, 1.0F);
    const Strided view = Section::packed({{0, 1000}}, 100, Order::samples_last).of(values.data());
    const std::uint32_t step = 1;
    ReferenceBackend().run(ApplyDropout{{1, 0, &step, 0.2, Shape(1000), {}}, view, view});
    const auto kept = std::count(values.begin(), values.end(), 1.25F);
    BOOST_CHECK_EQUAL(kept + std::count(values.begin(), values.end(), 0.0F), 100000);
    BOOST_CHECK(79500 < kept && kept < 80500);
}

BOOST_AUTO_TEST_CASE(the_generator_gives_what_random123_does) {
    const std::array expected{0xA195B45FU, 0x78D8BCEDU, 0xC50FB7D8U, 0xCEA8DF78U};
    BOOST_CHECK(RandomStream(0x0123456789ABCDEF, Purpose::test_rows, 5).block(1, 2, 3) == expected);
}

BOOST_AUTO_TEST_CASE(a_random_row_does_not_depend_on_where_it_is_cut) {
    const RandomStream stream(7, Purpose::weight, 1);
    std::vector<float> all(1001);
    std::vector<float> pieces(1001);
    stream.uniform(5, {0, 1001}, 0.5F, all.data());
    stream.uniform(5, {0, 13}, 0.5F, pieces.data());
    stream.uniform(5, {13, 1001}, 0.5F, pieces.data() + 13);
    BOOST_CHECK(same_bits(all, pieces));
    const auto [least, most] = std::minmax_element(all.begin(), all.end());
    BOOST_CHECK(-0.5F < *least && *least < -0.49F && 0.49F < *most && *most < 0.5F);
}

BOOST_AUTO_TEST_CASE(optimiser_state_never_turns_subnormal) {
    float value = 1;
    float gradient = 0;
    float momentum = 1;
    for (int step = 0; step < 1200; ++step) {
        update_all({.kind = Update::Kind::momentum, .rate = 0.1F, .beta1 = 0.9F},
                   {&value, &gradient, &momentum}, 1);
        BOOST_REQUIRE(std::fpclassify(momentum) != FP_SUBNORMAL);
    }
    BOOST_CHECK_EQUAL(momentum, 0);
}

BOOST_AUTO_TEST_SUITE_END()
