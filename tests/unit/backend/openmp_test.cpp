// What only the CPU's kernels do: chains, leaving out padding and zeros, and blocks for the cache.

#include "backend/openmp/blocking.hpp"
#include "backend/tensor.hpp"
#include "tests/support/backends.hpp"

namespace ganglion::testing {
namespace {

/// The sign of a NaN is not defined, and so each becomes this number.
std::vector<float> with_marked_nans(std::vector<float> values) {
    std::ranges::replace_if(
        values, [](float x) { return std::isnan(x); }, 12345.0F);
    return values;
}

/// Makes one of the values infinite or NaN.
void spoil(std::span<float> values, Draws& draws) {
    values[draws.between(0, std::ssize(values) - 1)] =
        std::array{INFINITY, -INFINITY, NAN}[draws.between(0, 2)];
}

/// Random arrays, which are all part of the result.
class RandomArrays {
public:
    RandomArrays(Backend& backend, Draws& draws) : backend_(backend), draws_(draws) {}

    float* floats(Index count) {
        held_.emplace_back(uploaded(backend_, draws_.reals(count)), count);
        return held_.back().first.get();
    }

    Image image(Index channels, const Region& region, Index samples) {
        Image made{nullptr, {{0, channels}, region.rows, region.columns}, samples, region.lines};
        made.data = floats(made.size());
        return made;
    }

    /// Runs a task with a few random followers of its output.
    void run_with_followers(const Task& first, const Image& output) {
        const Index count = output.size();
        const auto whole = [&](float* values) { return Section::run({0, count}).of(values); };
        std::vector<Task> chain{first};
        float* latest = output.data;
        for (Index left = draws_.between(0, 3); left > 0; --left) {
            const auto function = static_cast<Activation>(draws_.between(1, 8));
            const Index kind = draws_.between(0, 6);
            float* const from = latest;
            if (kind > 0 && draws_.between(0, 1) == 0) latest = floats(count);
            if (kind == 0)
                chain.emplace_back(ActivationGradient{function, floats(count), latest, count});
            if (kind == 1) chain.emplace_back(ApplyActivation{function, from, latest, count});
            if (kind == 3)
                chain.emplace_back(Map{1, count, MultiplyValues{from, floats(count), latest}});
            if (kind == 4) chain.emplace_back(Map{1, count, ScaleValues{from, latest, 0.3F, 0.1F}});
            const auto fused = static_cast<Activation>(draws_.between(0, 1));
            if (kind == 2)
                chain.emplace_back(
                    AddValues{whole(floats(count)), whole(from), whole(latest), fused});
            if (kind == 5) chain.emplace_back(some_dropout(output, from, latest));
            if (kind == 6) {
                Image x = output;
                x.data = from;
                const auto list = [&] { return floats(x.samples * x.channels()); };
                chain.emplace_back(ChannelMap{x, list(), list(), list(), latest,
                                              draws_.between(0, 1) == 0 ? floats(count) : nullptr,
                                              list(), draws_.between(0, 1) == 0, fused});
            }
        }
        if (draws_.between(0, 1) == 0) {
            const Index grain = draws_.between(1, 4);
            const Index sums = divide_up(output.samples, grain) * 2 * output.channels();
            const Range rows{draws_.between(output.box.rows.begin, output.box.rows.end - 1),
                             output.box.rows.end};
            chain.emplace_back(ChannelSums{
                image(output.channels(), output.region(), output.samples),
                floats(output.channels()), latest, RowSums{rows, grain, floats(sums), sums}});
        }
        backend_.run_chain(chain);
    }

    std::vector<float> all() {
        std::vector<float> values;
        for (const auto& [buffer, count] : held_) append(values, backend_, buffer, count);
        return values;
    }

private:
    ApplyDropout some_dropout(const Image& image, float* from, float* to) {
        const Box box{image.box.channels, image.box.rows, {0, image.row_pixels()}};
        const Section all =
            Section::packed(box, image.samples, static_cast<Order>(draws_.between(0, 2)));
        const auto unit = static_cast<DropoutUnit>(draws_.between(0, 2));
        const auto shared =
            static_cast<std::uint32_t>(unit == DropoutUnit::value ? 1 : draws_.between(1, 5));
        const DropoutMask mask{1,
                               2,
                               reinterpret_cast<std::uint32_t*>(floats(1)),
                               0.3,
                               Shape(box.channels.end + 1, box.rows.end + 2, box.columns.end),
                               {draws_.between(0, 9), 1, 2, 0},
                               unit,
                               shared};
        return {mask, all.of(from), all.of(to)};
    }

    Backend& backend_;
    Draws& draws_;
    std::vector<std::pair<Buffer, Index>> held_;
};

template <bool IsFinite>
std::vector<float> unpadded_convolution(Backend& backend, Draws draws) {
    RandomArrays arrays(backend, draws);
    const auto some_axis = [&](bool is_used) {
        if (!is_used) return std::pair{Sliding{}, Index{1}};
        Sliding axis{draws.between(1, 4), draws.between(1, draws.between(1, 3)), 0,
                     draws.between(1, draws.between(1, 3))};
        axis.padding = draws.between(0, axis.span());  // so that some windows see only padding
        return std::pair{axis, std::max<Index>(axis.span() - 2 * axis.padding, 1) +
                                   draws.between(0, draws.between(0, 24))};
    };
    const Index axes = draws.between(0, 7);
    const auto [rows, height] = some_axis(true);
    const auto [lines, depth] = some_axis(axes == 7);
    const auto [columns, width] = some_axis(axes > 0 && axes < 7);
    const SlidingWindow window{rows, lines, columns};
    const auto fitting = [](const Sliding& axis, Index size) {
        return Range{0, (size + 2 * axis.padding - axis.span()) / axis.stride + 1};
    };
    const Region in{{0, height}, {0, depth}, {0, width}};
    const Region out{fitting(rows, height), fitting(lines, depth), fitting(columns, width)};
    const bool is_depthwise = draws.between(0, 3) == 0;
    const Index groups =
        is_depthwise ? draws.between(2, 70) : draws.between(1, draws.between(1, 3));
    const auto some_channels = [&] {
        if (is_depthwise) return groups;
        return groups *
               (draws.between(0, 2) == 0 ? 16 * draws.between(1, 3) : draws.between(1, 40));
    };
    const Index samples = draws.between(1, 5);
    const Image input = arrays.image(some_channels(), in, samples);
    const Image output = arrays.image(some_channels(), out, samples);
    const Index filters = output.channels();
    const Index taps = input.channels() / groups * window.area();
    float* const weights = arrays.floats(filters * taps);
    if (!IsFinite) spoil(std::span(weights, filters * taps), draws);
    if (!IsFinite) spoil(std::span(output.data.get(), output.sample_stride()), draws);
    const Index grain = draws.between(1, 6);
    const Index sums = divide_up(samples, grain) * (taps + 1) * filters;
    backend.run(ConvWeightGradient{window, input, output,
                                   RowSums{out.rows, grain, arrays.floats(sums), sums}, groups});
    const Image gradient = arrays.image(input.channels(), in, samples);
    arrays.run_with_followers(ConvInputGradient{window, output, gradient, weights,
                                                Range{0, filters / groups}, grain, groups},
                              gradient);
    arrays.run_with_followers(ConvForward{window, input, output, weights, arrays.floats(filters),
                                          static_cast<Activation>(draws.between(0, 2)), groups},
                              output);
    return IsFinite ? arrays.all() : with_marked_nans(arrays.all());
}

/// A new matrix of weights is multiplied without the zeros at first, so that is what this tests.
template <bool IsFinite>
std::vector<float> dense_with_zeros(Backend& backend, Draws draws) {
    RandomArrays arrays(backend, draws);
    const Index samples = draws.between(16, draws.between(16, 300));
    const MatrixShape shape{draws.between(10, draws.between(10, 400)),
                            draws.between(10, draws.between(10, 700))};
    const auto features = [&](Index count) { return arrays.image(samples, {{0, count}}, 1); };
    const auto thin_out = [&](const Image& image) {
        const Index kept = draws.between(0, 10);
        for (float& value : std::span(image.data.get(), image.size())) {
            if (draws.between(0, 9) >= kept) value *= 0;
        }
        if (!IsFinite && draws.between(0, 1) == 0)
            spoil(std::span(image.data.get(), image.size()), draws);
        return image;
    };
    const auto some_grain = [&] {
        return draws.between(0, 1) == 0 ? Index{8} << draws.between(0, 5) : draws.between(1, 150);
    };
    std::vector<Buffer> slots;
    for (int slot = 0; slot < 4; ++slot) {
        std::vector<float> values = draws.reals(shape.rows * shape.columns);
        if (slot == 0 && !IsFinite) spoil(values, draws);
        if (slot == 3) std::ranges::transform(values, values.begin(), fabsf);
        slots.push_back(uploaded(backend, shape, values));
    }
    const Image input = thin_out(features(shape.columns));
    const Image delta = thin_out(features(shape.rows));
    const Image output = features(shape.rows);
    const Image gradient = features(shape.columns);
    const auto activation = static_cast<Activation>(draws.between(0, 3));
    arrays.run_with_followers(
        DenseForward{shape, samples, slots[0].get(), arrays.floats(shape.rows), input.data,
                     output.data, activation, some_grain()},
        output);
    const Uploaded update(backend, some_update(draws));
    const Range rows{draws.between(0, draws.between(0, shape.rows / 2)), shape.rows};
    const DenseBackward task{
        shape,
        rows,
        samples,
        some_grain(),
        some_grain(),
        {slots[0].get(), slots[1].get(), slots[2].get(), slots[3].get()},
        input.data,
        delta.data,
        draws.between(0, 3) > 0 ? gradient.data.get() : nullptr,
        draws.between(0, 3) > 0 ? update.get() : nullptr,
        std::array<Index, 4>{0, 0, draws.between(0, rows.size()), rows.size()}[draws.between(0, 3)],
        activation,
        input.data};
    task.input_gradient != nullptr ? arrays.run_with_followers(task, gradient) : backend.run(task);
    std::vector<float> results = arrays.all();
    for (const Buffer& slot : slots)
        std::ranges::copy(rows_of(backend, shape, slot.get()), std::back_inserter(results));
    return IsFinite ? results : with_marked_nans(results);
}

std::vector<float> other_chains(Backend& backend, Draws draws) {
    RandomArrays arrays(backend, draws);
    const Index samples = draws.between(1, draws.between(1, 150));
    const MatrixShape shape{draws.between(1, 150), draws.between(1, 150)};
    const Buffer weights = uploaded(backend, shape, draws.reals(shape.rows * shape.columns));
    const auto features = [&](Index count) { return arrays.image(samples, {{0, count}}, 1); };
    const Image input = features(shape.columns);
    const Image output = features(shape.rows);
    const Image gradient = features(shape.columns);
    arrays.run_with_followers(DenseForward{shape, samples, weights.get(), arrays.floats(shape.rows),
                                           input.data, output.data, Activation::tanh},
                              output);
    arrays.run_with_followers(
        DenseBackward{shape, Range{0, shape.rows}, samples, 4, 4, Slots{weights.get()}, input.data,
                      output.data, gradient.data, nullptr, shape.rows, Activation::relu,
                      input.data},
        gradient);

    const Image x = arrays.image(draws.between(1, 70), {{0, 9}, {0, 1}, {0, 11}}, 5);
    const Image y = arrays.image(x.channels(), x.region(), x.samples);
    const float* numbers = arrays.floats(x.channels());
    arrays.run_with_followers(ChannelMap{x, numbers, numbers, numbers, y.data, y.data, numbers}, y);
    arrays.run_with_followers(ApplyActivation{Activation::relu6, x.data, y.data, x.size()}, y);
    const Image pooled = arrays.image(x.channels(), {{0, 4}, {0, 1}, {0, 5}}, x.samples);
    arrays.run_with_followers(PoolBackward{{{3, 2}, {}, {3, 2}}, pooled, nullptr, y}, y);
    return arrays.all();
}

}  // namespace

BOOST_AUTO_TEST_SUITE(openmp_kernels)

BOOST_AUTO_TEST_CASE(convolutions_need_no_padding_in_memory) {
    check_against_reference(150, unpadded_convolution<true>);
}

BOOST_AUTO_TEST_CASE(leaving_out_zeros_changes_no_bit) {
    check_against_reference(60, dense_with_zeros<true>);
}

BOOST_AUTO_TEST_CASE(zero_times_infinity_is_nan_even_where_zeros_are_left_out) {
    check_against_reference(40, unpadded_convolution<false>);
    check_against_reference(30, dense_with_zeros<false>);
}

BOOST_AUTO_TEST_CASE(a_race_keeps_to_the_faster_way_and_notices_a_change) {
    Race race;
    const auto firsts_in = [&](int calls, double first_time) {
        int firsts = 0;
        for (int call = 0; call < calls; ++call) {
            const bool is_first = race.is_first_next();
            race.note(is_first, is_first ? first_time : 1);
            firsts += is_first ? 1 : 0;
        }
        return firsts;
    };
    BOOST_TEST(firsts_in(1, 100) == 1);  // a slow start is not held against it
    BOOST_TEST(firsts_in(127, 0.8) == 125);
    firsts_in(1, 0.8);
    firsts_in(1, 100);  // nor is one interruption
    BOOST_TEST(race.is_first_next());
    firsts_in(10, 2);
    BOOST_TEST(firsts_in(128, 2) == 2);
    firsts_in(64, 0.5);
    BOOST_TEST(firsts_in(64, 0.5) == 63);
}

BOOST_AUTO_TEST_CASE(a_chain_gives_what_its_tasks_give_in_turn) {
    check_against_reference(60, other_chains);
}

BOOST_AUTO_TEST_CASE(pixels_of_many_channels_are_spread_out) {
    check_against_reference(1, [](Backend& backend, Draws draws) {
        RandomArrays arrays(backend, draws);
        const Region region{{0, 4}, {0, 1}, {0, 5}};
        const SlidingWindow window{{3, 1, 1}, {}, {3, 1, 1}};
        backend.run(ConvForward{window, arrays.image(256, region, 2), arrays.image(20, region, 2),
                                arrays.floats(Index{20} * 256 * 9), arrays.floats(20),
                                Activation::identity});
        return arrays.all();
    });
}

BOOST_AUTO_TEST_CASE(gates_in_vectors_of_doubles_are_exact_for_every_size_of_float) {
    std::vector<float> inputs{INFINITY, -INFINITY, -0.0F};
    for (std::uint64_t bits = 0; bits >> 32U == 0; bits += 99991)
        inputs.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
    check_against_reference(1, [&](Backend& backend, Draws draws) {
        std::vector<float> results;
        for (const Activation kind : {Activation::gelu_tanh, Activation::gelu, Activation::silu}) {
            const Index count = std::ssize(inputs);
            const Buffer values = uploaded(backend, inputs);
            const Buffer gradient = uploaded(backend, draws.reals(count));
            backend.run(ActivationGradient{kind, values.get(), gradient.get(), count});
            backend.run(ApplyActivation{kind, values.get(), values.get(), count});
            append(results, backend, values, count);
            append(results, backend, gradient, count);
        }
        return with_marked_nans(results);
    });
}

BOOST_AUTO_TEST_CASE(tasks_cover_a_product_once_in_blocks_that_fit_the_cache) {
    Kernels kernels = available_kernels()[0];
    for (int seed = 0; seed < 200; ++seed) {
        Draws draws(seed);
        kernels.cache_floats = Index{1} << draws.between(16, 19);
        const Index row_groups = draws.between(1, 100);
        const ProductSize size{row_groups,
                               48 * row_groups,
                               draws.between(1, 3000),
                               draws.between(1, 5000),
                               draws.between(1, 256),
                               512,
                               128,
                               16};
        const Blocking blocking(size, kernels, draws.between(1, 40));
        Index outputs = 0;
        for (Index number = 0; number < blocking.tasks(); ++number) {
            const ProductTask task = blocking.task(number);
            BOOST_REQUIRE(!task.row_groups.empty() && !task.columns.empty());
            BOOST_REQUIRE(task.columns.size() * blocking.terms(0).size() <=
                          kernels.cache_floats / 2);
            outputs += task.row_groups.size() * task.columns.size();
        }
        BOOST_TEST(outputs == size.row_groups * size.columns);
        BOOST_TEST(blocking.terms(blocking.blocks() - 1).end == size.terms);
        if (blocking.blocks() > 1)
            BOOST_TEST(std::has_single_bit<std::uint64_t>(blocking.terms(0).size() / size.leaf));
    }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
