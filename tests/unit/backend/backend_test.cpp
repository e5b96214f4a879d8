#include "backend/random.hpp"
#include "backend/reference/reference_backend.hpp"
#include "backend/tensor.hpp"
#include "tests/support/backends.hpp"

using namespace ganglion;
using namespace ganglion::testing;

namespace {

Update some_update(Draws& draws) {
    const bool plain = draws.between(0, 2) == 0;
    if (plain) return {.rate = 0.1F};
    return {static_cast<Update::Kind>(draws.between(0, 2)),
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

/// A forward and a backward pass. Returns everything that they write.
std::vector<float> dense_step(Backend& backend, Draws draws) {
    const MatrixShape shape{draws.between(1, draws.between(1, 300)),
                            draws.between(1, draws.between(1, 1400))};
    const Index samples = draws.between(1, draws.between(0, 1) == 0 ? 10 : 130);
    const Index grain = draws.between(1, draws.between(1, 90));
    std::vector<Buffer> slots;
    for (int slot = 0; slot < 4; ++slot) {
        auto values = draws.reals(shape.rows * shape.columns);
        if (slot == 3) std::transform(values.begin(), values.end(), values.begin(), fabsf);
        slots.push_back(backend.allocate(backend.matrix_floats(shape)));
        backend.write_rows(shape, slots.back().get(), {0, shape.rows}, values.data(),
                           shape.columns);
    }
    const Buffer bias = uploaded(backend, draws.reals(shape.rows));
    const Buffer input = uploaded(backend, draws.reals(shape.columns * samples));
    const Buffer output = backend.allocate(shape.rows * samples);
    const Buffer input_gradient = backend.allocate(shape.columns * samples);
    backend.dense_forward({shape, samples, slots[0].get(), bias.get(), input.get(), output.get()});
    const Update update = some_update(draws);
    const Index sample_grain = draws.between(1, 40);
    backend.dense_backward({shape,
                            {draws.between(0, shape.rows / 2), shape.rows},
                            samples,
                            grain,
                            sample_grain,
                            {slots[0].get(), slots[1].get(), slots[2].get(), slots[3].get()},
                            input.get(),
                            output.get(),
                            draws.between(0, 4) > 0 ? input_gradient.get() : nullptr,
                            draws.between(0, 3) > 0 ? &update : nullptr});
    backend.sum_rows({shape.rows, samples}, sample_grain, output.get(), bias.get());

    std::vector<float> results;
    append(results, backend, output, shape.rows * samples);
    append(results, backend, input_gradient, shape.columns * samples);
    append(results, backend, bias, shape.rows);
    for (const Buffer& slot : slots) {
        std::vector<float> rows(shape.rows * shape.columns);
        backend.read_rows(shape, slot.get(), {0, shape.rows}, rows.data(), shape.columns);
        results.insert(results.end(), rows.begin(), rows.end());
    }
    return results;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(backends)

BOOST_AUTO_TEST_CASE(dense_kernels_give_the_reference_bits) {
    check_against_reference(120, dense_step);
}

BOOST_AUTO_TEST_CASE(a_forward_sum_is_chains_of_256_and_then_the_bias) {
    // 2^24 + 1 is not a float: a chain that starts from 2^24 loses every 1 that follows.
    std::vector<float> weights(600, 1.0F);
    weights[0] = 0x1p24F;
    const std::vector<float> ones(600, 1.0F);
    const float bias = 2;
    float output = 0;
    ReferenceBackend().dense_forward({{1, 600}, 1, weights.data(), &bias, ones.data(), &output});
    BOOST_CHECK_EQUAL(output, 0x1p24F + 256 + 88 + 2);
}

BOOST_AUTO_TEST_CASE(a_sum_that_underflows_is_positive_zero) {
    check_against_reference(20, [](Backend& backend, Draws draws) {
        const Index samples = draws.between(1, 20);
        const Buffer weight = backend.allocate(backend.matrix_floats({1, 1}));
        const float tiny = -1e-30F;
        backend.write_rows({1, 1}, weight.get(), {0, 1}, &tiny, 1);
        const Buffer values = uploaded(backend, std::vector(samples, 1e-30F));
        const Buffer output = backend.allocate(samples);
        backend.dense_forward({{1, 1},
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

BOOST_AUTO_TEST_CASE(activations_give_the_reference_bits) {
    check_against_reference(30, [](Backend& backend, Draws draws) {
        const Index count = draws.between(1, 50000);
        const auto kind = static_cast<Activation>(draws.between(0, 5));
        auto values = draws.reals(count);
        for (float& value : values)
            value = std::ldexp(value, static_cast<int>(draws.between(-30, 9)));
        const Buffer input = uploaded(backend, values);
        const Buffer gradient = uploaded(backend, draws.reals(count));
        backend.activate_backward(kind, input.get(), gradient.get(), count);
        backend.activate(kind, input.get(), input.get(), count);
        std::vector<float> results;
        append(results, backend, input, count);
        append(results, backend, gradient, count);
        return results;
    });
}

BOOST_AUTO_TEST_CASE(nan_passes_through_every_activation) {
    for (const auto& backend : tuned_backends()) {
        for (int kind = 0; kind < 6; ++kind) {
            std::vector<float> values(40, NAN);
            backend->activate(static_cast<Activation>(kind), values.data(), values.data(), 40);
            BOOST_CHECK(std::isnan(values.front()) && std::isnan(values.back()));
        }
    }
}

BOOST_AUTO_TEST_CASE(strided_copies_sums_and_dropout_give_the_reference_bits) {
    check_against_reference(200, [](Backend& backend, Draws draws) {
        const auto extent = [&] { return draws.between(1, draws.between(0, 1) == 0 ? 2 : 37); };
        const Shape shape(extent(), extent(), extent());
        const Index samples = extent();
        std::vector<Tensor> tensors;
        for (int i = 0; i < 3; ++i) {
            tensors.emplace_back(backend, Boxes{whole(shape)},
                                 static_cast<Order>(draws.between(0, 2)));
            tensors.back().resize(samples);
            tensors.back().upload(whole(shape), Order::channels_first,
                                  draws.reals(shape.size() * samples));
        }
        Box part = whole(shape);
        part.channels.begin = draws.between(0, 1) * (shape.channels / 2);
        part.rows.begin = draws.between(0, 1) * (shape.rows / 2);
        backend.copy(tensors[0].view(part), tensors[1].view(part));
        backend.add(tensors[1].view(part), tensors[2].view(part), tensors[2].view(part));
        backend.dropout({1, 2, 3, 0.3, shape, {0, part.channels.begin, part.rows.begin, 0}},
                        tensors[2].view(part), tensors[0].view(part));
        std::vector<float> results(shape.size() * samples);
        tensors[0].download(whole(shape), Order::samples_last, results);
        return results;
    });
}

BOOST_AUTO_TEST_CASE(dropout_keeps_the_mean) {
    std::vector<float> values(100000, 1.0F);
    const View view = packed_view(values.data(), {{0, 1000}}, 100, Order::samples_last);
    ReferenceBackend().dropout({1, 0, 1, 0.2, Shape(1000), {}}, view, view);
    const auto kept = std::count(values.begin(), values.end(), 1.25F);
    BOOST_CHECK_EQUAL(kept + std::count(values.begin(), values.end(), 0.0F), 100000);
    BOOST_CHECK(79500 < kept && kept < 80500);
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
