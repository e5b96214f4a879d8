#include "tests/support/backends.hpp"

namespace ganglion::testing {
namespace {

/// Random images in one back end, of which it can return all values.
class Images {
public:
    Images(Backend& backend, Draws& draws)
        : backend_(backend), draws_(draws), samples_(draws.between(1, 9)) {}

    Image make(Index channels, Range rows, Range columns) {
        Image image{nullptr, {{0, channels}, rows, columns}, samples_};
        image.data = floats(image.size());
        return image;
    }

    float* floats(Index count) {
        held_.emplace_back(uploaded(backend_, draws_.reals(count)), count);
        return held_.back().first.get();
    }

    RowSums sums(Range rows, Index width) {
        const Index grain = draws_.between(1, 5);
        sums_.resize(divide_up(samples_, grain) * width);
        return {{draws_.between(rows.begin, rows.end - 1), rows.end}, grain, sums_};
    }

    std::vector<float> all() {
        std::vector<float> values = sums_;
        for (const auto& [buffer, count] : held_) append(values, backend_, buffer, count);
        return values;
    }

private:
    Backend& backend_;
    Draws& draws_;
    Index samples_;
    std::vector<std::pair<Buffer, Index>> held_;
    std::vector<float> sums_;
};

Window random_window(Draws& draws) {
    const Extent kernel(draws.between(1, 5), draws.between(1, 5));
    return {kernel,
            {draws.between(1, 3), draws.between(1, 3)},
            {draws.between(0, kernel.rows / 2), draws.between(0, kernel.columns / 2)}};
}

}  // namespace

BOOST_AUTO_TEST_SUITE(image_kernels)

BOOST_AUTO_TEST_CASE(convolutions_equal_the_reference) {
    check_against_reference(60, [](Backend& backend, Draws draws) {
        Images images(backend, draws);
        const Window window = random_window(draws);
        const Sliding down = Sliding::down(window);
        const Sliding across = Sliding::across(window);
        const auto count = [&](Index most) {
            constexpr std::array<Index, 5> with_own_tiles{1, 3, 16, 32, 64};
            return draws.between(0, 1) == 0 ? draws.between(1, most)
                                            : with_own_tiles.at(draws.between(0, 4));
        };
        const Index channels = count(33);
        const Index filters = count(80);
        const Range rows{2, draws.between(3, 9)};
        const Range columns{0, draws.between(1, 20)};
        const Index taps = channels * window.kernel.size();
        const float* weights = images.floats(filters * taps);
        const Image input = images.make(channels, down.inputs(rows), across.inputs(columns));
        const Image output = images.make(filters, rows, columns);
        backend.conv_forward(
            {window, input, output, weights, images.floats(filters), Activation::leaky_relu});
        backend.conv_weight_gradient(
            {window, input, output, images.sums(rows, (taps + 1) * filters)});
        backend.conv_input_gradient(
            {window,
             images.make(filters, down.outputs(rows), across.outputs(columns)),
             images.make(channels, rows, columns),
             weights,
             {draws.between(0, filters - 1), filters},
             draws.between(1, 8)});
        return images.all();
    });
}

BOOST_AUTO_TEST_CASE(pooling_and_channel_sums_equal_the_reference) {
    check_against_reference(80, [](Backend& backend, Draws draws) {
        Images images(backend, draws);
        const bool usual = draws.between(0, 2) == 0;  // it has loops of its own
        const Window window = usual ? Window{2, 2, 0} : random_window(draws);
        const Shape shape(usual ? 16 * draws.between(1, 2) : draws.between(1, 40),
                          draws.between(5, 30), draws.between(5, 30));
        const Shape pooled = window.output_of(shape);
        const Image input = images.make(shape.channels, {0, shape.rows}, {0, shape.columns});
        backend.activate(Activation::relu, input.data, input.data, input.size());  // makes ties
        const Image output = images.make(shape.channels, {0, pooled.rows}, {0, pooled.columns});
        float* winners = draws.between(0, 2) > 0 ? images.floats(output.size()) : nullptr;
        backend.pool_forward({window, shape, input, output, winners});
        const Image gradient = images.make(shape.channels, input.box.rows, input.box.columns);
        backend.pool_backward({window, output, winners, gradient,
                               static_cast<Activation>(draws.between(0, 2)), input.data});

        const std::vector<float> centre = draws.reals(shape.channels);
        const float* extra = winners != nullptr ? gradient.data : nullptr;
        backend.channel_sums(
            {input, centre, extra, images.sums(input.box.rows, 2 * shape.channels)});
        backend.channel_map(
            {input, centre, centre, centre, images.floats(input.size()), extra, centre});
        return images.all();
    });
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
