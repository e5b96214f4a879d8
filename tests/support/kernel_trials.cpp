#include "tests/support/kernel_trials.hpp"

#include "backend/formulas.hpp"
#include "backend/tensor.hpp"

namespace ganglion::testing {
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
        slots.push_back(backend.allocate(backend.matrix_floats(shape)));
        backend.write_rows(shape, slots.back().get(), {0, shape.rows}, values.data(),
                           shape.columns);
    }
    const Buffer bias = uploaded(backend, draws.reals(shape.rows));
    const Buffer input = uploaded(backend, draws.reals(shape.columns * samples));
    const Buffer output = backend.allocate(shape.rows * samples);
    const Buffer input_gradient = backend.allocate(shape.columns * samples);
    const Index input_grain = draws.between(0, 1) == 0 ? input_leaf : size(300, 32);
    backend.dense_forward({shape, samples, slots[0].get(), bias.get(), input.get(), output.get(),
                           activation, input_grain});
    const Range rows{draws.between(0, shape.rows / 2), shape.rows};
    const std::array<Index, 4> postponed{0, 0, draws.between(0, rows.size()), rows.size()};
    const Update update = some_update(draws);
    const Index sample_grain = size(40, 16);
    backend.dense_backward({shape,
                            rows,
                            samples,
                            grain,
                            sample_grain,
                            {slots[0].get(), slots[1].get(), slots[2].get(), slots[3].get()},
                            input.get(),
                            output.get(),
                            draws.between(0, 4) > 0 ? input_gradient.get() : nullptr,
                            draws.between(0, 3) > 0 ? &update : nullptr,
                            postponed[draws.between(0, 3)],
                            activation,
                            input.get()});
    const Buffer state = backend.allocate(3 * shape.rows);
    backend.sum_rows(
        {{shape.rows, samples},
         sample_grain,
         output.get(),
         {bias.get(), state.get(), state.get() + shape.rows, state.get() + 2 * shape.rows},
         draws.between(0, 1) > 0 ? &update : nullptr});

    std::vector<float> results(2 * shape.rows);
    backend.sum_squares(shape, backend.matrix_order(shape), input_grain, slots[0].get(),
                        std::span(results).first(shape.rows));
    backend.sum_squares({shape.rows, samples}, {samples, 0}, input_leaf, output.get(),
                        std::span(results).last(shape.rows));
    append(results, backend, state, 3 * shape.rows);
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
        return {{draws_.between(rows.begin, rows.end - 1), rows.end},
                grain,
                std::span(floats(count), count)};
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

std::vector<float> activations(Backend& backend, Draws draws) {
    const Index count = draws.between(1, 50000);
    const ActivationFunction kind(
        static_cast<Activation>(draws.between(0, static_cast<Index>(Activation::sin))), 0.3F);
    auto values = draws.reals(count);
    for (float& value : values) value = std::ldexp(value, static_cast<int>(draws.between(-30, 9)));
    const Buffer input = uploaded(backend, values);
    const Buffer gradient = uploaded(backend, draws.reals(count));
    backend.activate_backward(kind, input.get(), gradient.get(), count);
    backend.activate(kind, input.get(), input.get(), count);
    const Buffer state = backend.allocate(2 * count);
    backend.update(some_update(draws),
                   {input.get(), gradient.get(), state.get(), state.get() + count}, count / 2);
    std::vector<float> results;
    append(results, backend, state, 2 * count);
    append(results, backend, input, count);
    append(results, backend, gradient, count);
    return results;
}

std::vector<float> strided(Backend& backend, Draws draws) {
    const auto extent = [&] { return draws.between(1, draws.between(0, 1) == 0 ? 2 : 37); };
    const Shape shape(extent(), extent(), extent());
    const Index samples = extent();
    std::vector<Buffer> buffers;
    std::vector<Tensor> tensors;
    for (int i = 0; i < 3; ++i) {
        buffers.push_back(backend.allocate(shape.size() * samples));
        tensors.emplace_back(backend, buffers.back().get(), Boxes{whole(shape)},
                             static_cast<Order>(draws.between(0, 2)), samples);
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
    backend.conv_forward({window, images.make(channels, window.inputs(region)),
                          images.make(filters, region), weights, images.floats(filters),
                          Activation::relu});
    backend.conv_input_gradient({window,
                                 images.make(filters, window.outputs(region)),
                                 images.make(channels, region),
                                 weights,
                                 {0, filters},
                                 7});
    return images.all();
}

std::vector<float> convolution(Backend& backend, Draws draws) {
    Images images(backend, draws);
    const bool volume = draws.between(0, 3) == 0;
    const SlidingWindow window = random_window(draws, volume, 3);
    const Index groups = draws.between(0, 2) == 0 ? draws.between(2, 20) : 1;
    const auto count = [&](Index most) {
        constexpr std::array<Index, 5> with_own_tiles{1, 3, 16, 32, 64};
        if (groups > 1) return draws.between(1, draws.between(1, 3));
        return draws.between(0, 1) == 0 ? draws.between(1, most)
                                        : with_own_tiles.at(draws.between(0, 4));
    };
    const Index channels = count(33) * groups;
    const Index filters = count(80) * groups;
    const Region region{{2, draws.between(3, volume ? 5 : 9)},
                        {0, volume ? draws.between(1, 4) : 1},
                        {0, draws.between(1, volume ? 11 : 20)}};
    const Index taps = channels / groups * window.area();
    const float* weights = images.floats(filters * taps);
    const Image input = images.make(channels, window.inputs(region));
    const Image output = images.make(filters, region);
    backend.conv_forward(
        {window, input, output, weights, images.floats(filters), Activation::leaky_relu, groups});
    backend.conv_weight_gradient(
        {window, input, output, images.sums(region.rows, (taps + 1) * filters), groups});
    backend.conv_input_gradient({window,
                                 images.make(filters, window.outputs(region)),
                                 images.make(channels, region),
                                 weights,
                                 {draws.between(0, filters / groups - 1), filters / groups},
                                 draws.between(1, 8),
                                 groups});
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
    backend.activate(Activation::relu, input.data, input.data, input.size());  // makes ties
    const Image output =
        images.make(channels, {fitting(window.rows, shape.rows), fitting(window.lines, shape.lines),
                               fitting(window.columns, shape.line_length())});
    float* winners = draws.between(0, 2) > 0 ? images.floats(output.size()) : nullptr;
    backend.pool_forward({window, shape, input, output, winners});
    const Image gradient = images.make(channels, input.region());
    backend.pool_backward({window, output, winners, gradient,
                           static_cast<Activation>(draws.between(0, 2)), input.data});

    const float* centre = images.floats(channels * input.samples);
    const float* extra = winners != nullptr ? gradient.data : nullptr;
    RowSums sums = images.sums(input.box.rows, 2 * channels);
    const bool for_each_sample = sums.sample_grain == 1;
    backend.channel_sums({input, centre, extra, sums, for_each_sample});
    backend.channel_map({input, centre, centre, centre, images.floats(input.size()), extra, centre,
                         for_each_sample});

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
    backend.resample({output, images.make(channels, input.region()),
                      taps(input.box.rows, output.box.rows), taps(input.lines, output.lines),
                      taps(input.box.columns, output.box.columns)});
    return images.all();
}

/// Each formula's fold, over rows that need not start at the first.
std::vector<float> folds(Backend& backend, Draws draws) {
    const Index samples = draws.between(1, draws.between(1, 70));
    const Index size = draws.between(1, draws.between(1, 3000));
    const Range rows{draws.between(0, size / 4), size};
    const Index grain = draws.between(1, draws.between(1, 40));
    const Buffer outputs = uploaded(backend, draws.reals(size * samples));
    const Buffer targets = uploaded(backend, draws.reals(size * samples));
    const LossArrays arrays{outputs.get(), targets.get(), samples, 5, static_cast<float>(size)};
    const Buffer states = backend.allocate(6 * samples);
    const Buffer gradient = backend.allocate(size * samples);
    std::vector<float> results;
    const auto try_loss = [&]<class Kind>(const Kind& loss) {
        backend.fold({rows, grain, samples, states.get(), loss});
        const auto* sums = reinterpret_cast<const typename Kind::State*>(states.get());
        backend.map({size, samples, LossGradient<Kind>{loss, sums, gradient.get(), 7}});
        append(results, backend, gradient, size * samples);
    };
    try_loss(CrossEntropy{arrays});
    append(results, backend, states, 4 * samples);
    try_loss(MeanSquare{arrays});
    append(results, backend, states, samples);
    const Buffer weights = uploaded(backend, draws.reals(size + 5));
    const TargetMix mix{weights.get(), 0.9F, 0.01F};
    try_loss(CrossEntropy{arrays, mix});
    append(results, backend, states, 4 * samples);
    try_loss(Huber{arrays, 0.5F, 0.5F});
    append(results, backend, states, samples);
    try_loss(BinaryCrossEntropy{arrays, mix});
    append(results, backend, states, samples);
    try_loss(MeanPlusMax{arrays});
    backend.fold({rows, grain, samples, states.get(), SampleMoments{outputs.get(), samples}});
    append(results, backend, states, 4 * samples);
    return results;
}

/// Attention's output, its statistics and its gradient.
std::vector<float> attention(Backend& backend, Draws draws) {
    const Index groups = draws.between(1, 2);
    const Index group_heads = draws.between(1, 2);
    const Index size = draws.between(1, draws.between(1, 70));
    const Index samples = draws.between(1, 2);
    const Index length = draws.between(1, draws.between(1, 140));
    const Index tokens = samples * length;
    const Index queries = groups * group_heads * tokens;
    const Index group_floats = (group_heads + 2) * size * tokens;
    const Buffer qkv = uploaded(backend, draws.reals(groups * group_floats));
    const Buffer delta = uploaded(backend, draws.reals(queries * size));
    const Index floats = queries * (size + 2) + groups * group_floats;
    const Buffer out = backend.allocate(floats + queries);
    float* const statistics = out.get() + queries * size;
    const std::uint32_t threshold = draws.between(0, 2) == 0 ? 1U << 30U : 0;
    const AttentionArrays arrays{
        groups,
        group_heads,
        size,
        samples,
        length,
        0,
        draws.between(0, 2) > 0,
        3,
        qkv.get(),
        qkv.get() + group_heads * size * tokens,
        length,
        group_floats,
        out.get(),
        statistics,
        statistics + queries,
        {{1, Purpose::dropout}, threshold, 1.25F, 2, 3, 4, divide_up(length, 4)}};
    backend.attention_forward({arrays});
    backend.attention_backward({arrays, delta.get(), statistics + 2 * queries, out.get() + floats});
    std::vector<float> results;
    append(results, backend, out, floats);
    return results;
}

/// A dense layer's output, its input gradient, and its weights or their gradient.
std::array<std::vector<float>, 3> dense_products(Backend& backend, Draws draws) {
    const MatrixShape shape{draws.between(20, 200), draws.between(20, 300)};
    const Index samples = draws.between(1, 40);
    const Index floats = backend.matrix_floats(shape);
    const Buffer weights = backend.allocate(3 * floats);
    const Slots slots{weights.get(), weights.get() + floats, weights.get() + 2 * floats};
    std::array<std::vector<float>, 3> results{{{}, {}, draws.reals(shape.rows * shape.columns)}};
    backend.write_rows(shape, slots.value, {0, shape.rows}, results[2].data(), shape.columns);
    const Buffer input = uploaded(backend, draws.reals(shape.columns * samples));
    const Buffer delta = uploaded(backend, draws.reals(shape.rows * samples));
    const Buffer out = backend.allocate((shape.rows + shape.columns) * samples);
    backend.dense_forward(
        {shape, samples, slots.value, delta.get(), input.get(), out.get(), Activation::relu});
    append(results[0], backend, out, shape.rows * samples);
    const Index way = draws.between(0, 2);
    const Update rule{.kind = way == 1 ? Update::Kind::sgd : Update::Kind::momentum, .rate = 2};
    backend.dense_backward({shape,
                            {draws.between(0, 10), shape.rows},
                            samples,
                            8,
                            8,
                            slots,
                            input.get(),
                            delta.get(),
                            out.get(),
                            way > 0 ? &rule : nullptr,
                            0,
                            Activation::relu,
                            input.get()});
    append(results[1], backend, out, shape.columns * samples);
    backend.read_rows(shape, way > 0 ? slots.value : slots.gradient, {0, shape.rows},
                      results[2].data(), shape.columns);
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

std::vector<KernelTrial> kernel_trials() {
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
            {"dense layers with many samples", 16,
             [](Backend& backend, Draws draws) {
                 return dense_step(backend, draws, {500, 500}, 700);
             }},
            {"activations and updates", 30, activations},
            {"copies, sums and dropout", 200, strided},
            {"convolutions", 60, convolution},
            {"convolutions with many channels", 2, deep_convolution},
            {"pooling and batch norm", 80, pooling},
            {"attention", 30, attention},
            {"losses and moments", 30, folds}};
}

}  // namespace ganglion::testing
