#include "tests/support/kernel_trials.hpp"

namespace ganglion::testing {
namespace {

/// A forward and a backward pass. Returns everything that they write.
std::vector<float> dense_step(Backend& backend, Draws draws, MatrixShape largest,
                              Index most_samples) {
    const bool round = draws.between(0, 3) == 0;  // whole vectors and tiles have paths of their own
    const auto size = [&](Index most, Index unit) {
        return round_up(draws.between(1, most), round ? unit : 1);
    };
    const MatrixShape shape{size(draws.between(1, largest.rows), 64),
                            size(draws.between(1, largest.columns), 64)};
    const Index samples = draws.between(0, 1) == 0 ? draws.between(1, 10) : size(most_samples, 16);
    const Index grain = size(draws.between(1, 90), 16);
    const auto activation = static_cast<Activation>(draws.between(0, 5));
    std::vector<Buffer> slots;
    for (int slot = 0; slot < 4; ++slot) {
        auto values = draws.reals(shape.rows * shape.columns);
        if (slot == 3) std::transform(values.begin(), values.end(), values.begin(), fabsf);
        slots.push_back(uploaded(backend, shape, values));
    }
    const Buffer bias = uploaded(backend, draws.reals(shape.rows));
    const Buffer input = uploaded(backend, draws.reals(shape.columns * samples));
    const Buffer output = backend.allocate(shape.rows * samples);
    const Buffer input_gradient = backend.allocate(shape.columns * samples);
    const Index input_grain = draws.between(0, 1) == 0 ? input_leaf : size(300, 32);
    backend.run(DenseForward{shape, samples, slots[0].get(), bias.get(), input.get(), output.get(),
                             activation, input_grain});
    const Range rows{draws.between(0, shape.rows / 2), shape.rows};
    const std::array<Index, 4> postponed{0, 0, draws.between(0, rows.size()), rows.size()};
    const Uploaded update(backend, some_update(draws));
    const Index sample_grain = size(40, 16);
    backend.run(DenseBackward{shape,
                              rows,
                              samples,
                              grain,
                              sample_grain,
                              {slots[0].get(), slots[1].get(), slots[2].get(), slots[3].get()},
                              input.get(),
                              output.get(),
                              draws.between(0, 4) > 0 ? input_gradient.get() : nullptr,
                              draws.between(0, 3) > 0 ? update.get() : nullptr,
                              postponed[draws.between(0, 3)],
                              activation,
                              input.get()});
    const Buffer state = backend.allocate(3 * shape.rows);
    backend.run(
        SumRows{{shape.rows, samples},
                sample_grain,
                output.get(),
                {bias.get(), state.get(), state.get() + shape.rows, state.get() + 2 * shape.rows},
                draws.between(0, 1) > 0 ? update.get() : nullptr});

    const Buffer squares = backend.allocate(2 * shape.rows);
    backend.run(SumSquares{shape, matrix_order(backend.kind, shape), input_grain, slots[0].get(),
                           squares.get()});
    backend.run(SumSquares{
        {shape.rows, samples}, {samples, 0}, input_leaf, output.get(), squares.get() + shape.rows});
    std::vector<float> results;
    append(results, backend, squares, 2 * shape.rows);
    append(results, backend, state, 3 * shape.rows);
    append(results, backend, output, shape.rows * samples);
    append(results, backend, input_gradient, shape.columns * samples);
    append(results, backend, bias, shape.rows);
    for (const Buffer& slot : slots) {
        const std::vector<float> rows = rows_of(backend, shape, slot.get());
        results.insert(results.end(), rows.begin(), rows.end());
    }
    return results;
}

/// A dense layer's output, its input gradient, and its weights or their gradient.
std::array<std::vector<float>, 3> dense_products(Backend& backend, Draws draws) {
    const MatrixShape shape{draws.between(20, 200), draws.between(20, 300)};
    const Index samples = draws.between(1, 40);
    const Index floats = matrix_floats(backend.kind, shape);
    const Index way = draws.between(0, 2);
    const Buffer weights = uploaded(backend, shape, draws.reals(shape.rows * shape.columns));
    const Buffer state = backend.allocate(2 * floats);
    const Slots slots{weights.get(), state.get(), way == 2 ? state.get() + floats : nullptr};
    std::array<std::vector<float>, 3> results;
    const Buffer input = uploaded(backend, draws.reals(shape.columns * samples));
    const Buffer delta = uploaded(backend, draws.reals(shape.rows * samples));
    const Buffer out = backend.allocate((shape.rows + shape.columns) * samples);
    backend.run(DenseForward{shape, samples, slots.value, delta.get(), input.get(), out.get(),
                             Activation::relu});
    append(results[0], backend, out, shape.rows * samples);
    const Uploaded rule(backend,
                        Update{.kind = way == 1 ? Update::Kind::sgd : Update::Kind::momentum,
                               .rate = 2,
                               .decay = 0.1F});
    backend.run(DenseBackward{shape,
                              {draws.between(0, 10), shape.rows},
                              samples,
                              8,
                              8,
                              slots,
                              input.get(),
                              delta.get(),
                              out.get(),
                              way > 0 ? rule.get() : nullptr,
                              0,
                              Activation::relu,
                              input.get()});
    append(results[1], backend, out, shape.columns * samples);
    results[2] = rows_of(backend, shape, way > 0 ? slots.value : slots.gradient);
    return results;
}

}  // namespace

double fast_math_error(Backend& fast, Backend& exact, Draws draws) {
    const auto found = dense_products(fast, draws);
    const auto expected = dense_products(exact, draws);
    double worst = 0;
    for (std::size_t product = 0; product < found.size(); ++product) {
        double errors = 0;
        double squares = 0;
        for (std::size_t i = 0; i < found[product].size(); ++i) {
            const double value = expected[product][i];
            errors += (found[product][i] - value) * (found[product][i] - value);
            squares += value * value;
        }
        const double error = std::sqrt(errors / squares);
        if (std::isnan(error)) return error;
        worst = std::max(worst, error);
    }
    return worst;
}

std::vector<KernelTrial> dense_trials() {
    return {{"dense layers", 120,
             [](Backend& backend, Draws draws) {
                 return dense_step(backend, draws, {300, 1400}, 130);
             }},
            {"dense layers with many inputs", 16,
             [](Backend& backend, Draws draws) {
                 return dense_step(backend, draws, {40, 30000}, 20);
             }},
            {"dense layers with many neurons", 16,
             [](Backend& backend, Draws draws) {
                 return dense_step(backend, draws, {6000, 200}, 20);
             }},
            {"dense layers with many samples", 16, [](Backend& backend, Draws draws) {
                 return dense_step(backend, draws, {500, 500}, 700);
             }}};
}

}  // namespace ganglion::testing
