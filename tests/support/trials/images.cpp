#include "tests/support/kernel_trials.hpp"

namespace ganglion::testing {
namespace {

/// Random images in one back end, of which it can return all values.
class Images {
public:
    Images(Backend& backend, Draws& draws)
        : backend_(backend), draws_(draws), samples_(draws.between(1, 9)) {}

    Image make(Index channels, const Region& region) {
        Image image{nullptr, {{0, channels}, region.rows, region.columns}, samples_, region.lines};
        image.data = floats(image.size());
        return image;
    }

    float* floats(Index count) {
        held_.emplace_back(uploaded(backend_, draws_.reals(count)), count);
        return held_.back().first.get();
    }

    RowSums sums(Range rows, Index width) {
        const Index grain = draws_.between(1, 5);
        const Index count = divide_up(samples_, grain) * width;
        return {{draws_.between(rows.begin, rows.end - 1), rows.end}, grain, floats(count), count};
    }

    std::vector<float> all() {
        std::vector<float> values;
        for (const auto& [buffer, count] : held_) append(values, backend_, buffer, count);
        return values;
    }

private:
    Backend& backend_;
    Draws& draws_;
    Index samples_;
    std::vector<std::pair<Buffer, Index>> held_;
};

SlidingWindow random_window(Draws& draws, bool volume, Index most_dilation) {
    const auto axis = [&](Index longest) {
        const Index kernel = draws.between(1, longest);
        const Index dilation = draws.between(1, draws.between(1, most_dilation));
        return Sliding{kernel, draws.between(1, 3), draws.between(0, kernel / 2), dilation};
    };
    return volume ? SlidingWindow{axis(3), axis(3), axis(3)} : SlidingWindow{axis(5), {}, axis(5)};
}

/// Its weights are too many for the cache, and so go in blocks.
std::vector<float> deep_convolution(Backend& backend, Draws draws) {
    Images images(backend, draws);
    const Sliding axis{3, 1, 1};
    const SlidingWindow window{axis, {1, 1, 0}, axis};
    const Index channels = draws.between(240, 300);
    const Index filters = draws.between(240, 300);
    const Region region{{0, 2}, {0, 1}, {0, draws.between(1, 4)}};
    const float* weights = images.floats(filters * channels * window.area());
    backend.run(ConvForward{window, images.make(channels, window.inputs(region)),
                            images.make(filters, region), weights, images.floats(filters),
                            Activation::relu});
    backend.run(ConvInputGradient{window,
                                  images.make(filters, window.outputs(region)),
                                  images.make(channels, region),
                                  weights,
                                  {0, filters},
                                  7});
    return images.all();
}

struct ConvolutionShape {
    SlidingWindow window;
    Index groups;
    Index channels;
    Index filters;
    Region region;  ///< of the output, and of the input gradient
};

std::vector<float> three_products(Backend& backend, Images& images, Draws& draws,
                                  const ConvolutionShape& shape) {
    const auto& [window, groups, channels, filters, region] = shape;
    const Index taps = channels / groups * window.area();
    const float* weights = images.floats(filters * taps);
    const Image input = images.make(channels, window.inputs(region));
    const Image output = images.make(filters, region);
    backend.run(ConvForward{window, input, output, weights, images.floats(filters),
                            Activation::leaky_relu, groups});
    backend.run(ConvWeightGradient{window, input, output,
                                   images.sums(region.rows, (taps + 1) * filters), groups});
    backend.run(ConvInputGradient{window,
                                  images.make(filters, window.outputs(region)),
                                  images.make(channels, region),
                                  weights,
                                  {draws.between(0, filters / groups - 1), filters / groups},
                                  draws.between(1, 8),
                                  groups});
    return images.all();
}

std::vector<float> convolution(Backend& backend, Draws draws) {
    Images images(backend, draws);
    const bool volume = draws.between(0, 3) == 0;
    const SlidingWindow window = random_window(draws, volume, 3);
    const Index groups = draws.between(0, 2) == 0 ? draws.between(2, 20) : 1;
    const Index group_unit = groups < 8 ? 4 : 1;  // a GPU copies whole quads of channels at once
    const auto count = [&](Index most) {
        constexpr std::array<Index, 5> with_own_tiles{1, 3, 16, 32, 64};
        if (groups > 1) return draws.between(1, draws.between(1, 3)) * group_unit;
        return draws.between(0, 1) == 0 ? draws.between(1, most)
                                        : with_own_tiles.at(draws.between(0, 4));
    };
    const Index channels = count(33) * groups;
    const Index filters = count(80) * groups;
    const Region region{{2, draws.between(3, volume ? 5 : 9)},
                        {0, volume ? draws.between(1, 4) : 1},
                        {0, draws.between(1, volume ? 11 : 20)}};
    return three_products(backend, images, draws, {window, groups, channels, filters, region});
}

/// Large enough that a GPU first copies the channels to planes.
std::vector<float> grouped_convolution(Backend& backend, Draws draws) {
    Images images(backend, draws);
    const Sliding axis{5, draws.between(1, 2), 2};
    const Region region{{2, 12}, {0, 1}, {0, 20}};
    return three_products(backend, images, draws,
                          {{axis, {}, axis}, 2, 2 * draws.between(8, 12), 40, region});
}

/// What follows a convolution's weight gradient.
std::vector<float> sample_leaves(Backend& backend, Draws draws) {
    Images images(backend, draws);
    const Index filters = draws.between(1, 70);
    const Index channels = draws.between(1, 12);
    const Index area = draws.between(1, 9);
    const Index leaves = draws.between(1, draws.between(1, 20));
    const Index width = (channels * area + 1) * filters;
    float* const sums = images.floats(leaves * width);
    backend.run(AddRows{sums, leaves, width});
    backend.run(Clear{sums + width, (leaves - 1) * width});
    float* const bias = draws.between(0, 1) == 0 ? images.floats(filters) : nullptr;
    backend.run(
        ConvGradientCopy{filters, channels, area, sums, images.floats(width - filters), bias});
    return images.all();
}

std::vector<float> pooling(Backend& backend, Draws draws) {
    Images images(backend, draws);
    const bool usual = draws.between(0, 2) == 0;  // it has loops of its own
    const bool volume = draws.between(0, 3) == 0;
    const SlidingWindow window =
        usual ? SlidingWindow{{2, 2}, {}, {2, 2}} : random_window(draws, volume, 1);
    const Index channels = usual ? 16 * draws.between(1, 2) : draws.between(1, 40);
    const Shape shape{channels, draws.between(5, volume ? 9 : 30), volume ? draws.between(3, 6) : 1,
                      draws.between(5, volume ? 9 : 30)};
    const auto fitting = [](const Sliding& axis, Index size) {
        return Range{0, (size + 2 * axis.padding - axis.kernel) / axis.stride + 1};
    };
    const Image input = images.make(channels, Region::of(shape));
    backend.run(
        ApplyActivation{Activation::relu, input.data, input.data, input.size()});  // makes ties
    const Image output =
        images.make(channels, {fitting(window.rows, shape.rows), fitting(window.lines, shape.lines),
                               fitting(window.columns, shape.line_length())});
    float* winners = draws.between(0, 2) > 0 ? images.floats(output.size()) : nullptr;
    backend.run(PoolForward{window, shape, input, output, winners});
    const Image gradient = images.make(channels, input.region());
    backend.run(PoolBackward{window, output, winners, gradient,
                             static_cast<Activation>(draws.between(0, 2)), input.data});

    const float* centre = images.floats(channels * input.samples);
    const float* extra = winners != nullptr ? gradient.data.get() : nullptr;
    RowSums sums = images.sums(input.box.rows, 2 * channels);
    const bool for_each_sample = sums.sample_grain == 1;
    backend.run(ChannelSums{input, centre, extra, sums, for_each_sample});
    backend.run(ChannelMap{
        input, centre, centre, centre, images.floats(input.size()), extra, centre, for_each_sample,
        static_cast<Activation>(draws.between(0, static_cast<Index>(Activation::tanh)))});

    // Two random taps along each axis.
    const auto taps = [&](Range to, Range from) {
        std::vector<float> table = draws.reals(4 * to.size());
        for (std::size_t i = 0; i < table.size(); i += 2)
            table[i] =
                std::bit_cast<float>(static_cast<std::int32_t>(draws.between(0, from.size() - 1)));
        float* held = images.floats(std::ssize(table));
        backend.upload(table, held);
        return AxisTaps{held, 2};
    };
    backend.run(Resample{output, images.make(channels, input.region()),
                         taps(input.box.rows, output.box.rows), taps(input.lines, output.lines),
                         taps(input.box.columns, output.box.columns)});
    return images.all();
}

}  // namespace

std::vector<KernelTrial> image_trials() {
    return {{"convolutions", 60, convolution},
            {"convolutions with many channels", 2, deep_convolution},
            {"convolutions of large groups", 2, grouped_convolution},
            {"sums over leaves of samples", 12, sample_leaves},
            {"pooling and batch norm", 80, pooling}};
}

}  // namespace ganglion::testing
