#include "backend/tensor.hpp"
#include "tests/support/kernel_trials.hpp"

namespace ganglion::testing {
namespace {

/// Values of one of several kinds, which are hard in different ways. None makes a sum overflow.
std::vector<float> hard_values(Draws& draws, Index count) {
    std::vector<float> values = draws.reals(count);
    const Index kind = draws.between(0, 7);
    for (float& value : values) {
        if (kind == 3) value = std::ldexp(value, static_cast<int>(draws.between(-30, 30)));
        if (kind == 4) value = std::ldexp(value, static_cast<int>(draws.between(-135, -50)));
        if (kind == 5 && draws.between(0, 3) > 0) value *= 0;
        // Sixteen products of these and a large sum overflow 32 bits.
        if (kind == 6) value = 1.99F;
        if (kind == 7 && draws.between(0, 200) == 0) value *= 0x1p56F;
    }
    return values;
}

/// Arrays in either precision, which live as long as this does.
class MixedArrays {
public:
    MixedArrays(Backend& backend, Draws& draws) : backend_(backend), draws_(draws) {}

    Precision any_precision() {
        return draws_.between(0, 2) > 0 ? Precision::bfloat16 : Precision::float32;
    }

    StoredOut make(const std::vector<float>& values, Precision precision) {
        const Index count = std::ssize(values);
        const StoredOut array(
            buffers_.emplace_back(backend_.allocate(floats_for(count, precision))).get(),
            precision);
        const Section all = Section::run({0, count});
        backend_.upload_through(values, [&](float* wide) {
            backend_.run(CopyValues{all.of(wide), all.of(array)});
        });
        return array;
    }
    StoredOut hard(Index count, Precision precision) {
        return make(hard_values(draws_, count), precision);
    }
    StoredOut zeros(Index count, Precision precision) {
        return make(std::vector<float>(count), precision);
    }

    void append(std::vector<float>& results, StoredOut array, Index count) {
        const Section all = Section::run({0, count});
        results.resize(results.size() + count);
        backend_.download_through(std::span(results).last(count), [&](float* wide) {
            backend_.run(CopyValues{all.of(array), all.of(wide)});
        });
    }

private:
    Backend& backend_;
    Draws& draws_;
    std::vector<Buffer> buffers_;
};

/// Counts are often whole chunks of 8, which have paths of their own.
Index some_size(Draws& draws, Index most, Index unit) {
    return round_up(draws.between(1, draws.between(1, most)), draws.between(0, 3) > 0 ? unit : 1);
}

/// A factor whose terms, or whose lines, lie side by side. Its lines may be two loops with a gap.
ProductFactor some_factor(MixedArrays& arrays, Draws& draws, Index batches, Index lines,
                          Index leaves, Index leaf) {
    const bool is_across = draws.between(0, 1) == 0;
    const Index runs = lines % 2 == 0 && draws.between(0, 2) == 0 ? 2 : 1;
    const Index line_stride = is_across ? 1 : leaves * leaf;
    const Index run_stride = (lines / runs + (runs > 1 ? 8 : 0)) * line_stride;
    const Index term_stride = is_across ? runs * run_stride : 1;
    const Index batch_stride = runs * run_stride * (is_across ? leaves * leaf : 1);
    const Index first = draws.between(0, 5) == 0 ? draws.between(1, 8) : 0;
    const StoredOut array = arrays.hard(first + batches * batch_stride, arrays.any_precision());
    const Nest all_lines{{lines / runs, line_stride}, {runs, run_stride}};
    const Nest terms{{leaf, term_stride}};
    const Nest all_batches{{batches, batch_stride}};
    return {array.data, all_lines, terms, leaf * term_stride, all_batches, first, array.precision};
}

template <Index MostLines, Index MostLeaves, Index LongestLeaf>
std::vector<float> rounded_product(Backend& backend, Draws draws) {
    MixedArrays arrays(backend, draws);
    const Index unit = draws.between(0, 1) == 0 ? 8 : 1;
    const Index batches = draws.between(0, 3) == 0 ? 2 : 1;
    const Index rows = some_size(draws, MostLines, unit);
    const Index columns = some_size(draws, MostLines, unit);
    const Index leaves = draws.between(1, MostLeaves);
    const Index leaf = some_size(draws, LongestLeaf, unit);
    const Index terms =
        leaves * leaf - (leaves > 1 && draws.between(0, 1) == 0 ? draws.between(0, leaf - 1) : 0);
    const ProductFactor left = some_factor(arrays, draws, batches, rows, leaves, leaf);
    const ProductFactor right = some_factor(arrays, draws, batches, columns, leaves, leaf);
    const Index stride = columns + unit * draws.between(0, 1);
    const StoredOut out = arrays.zeros(batches * rows * stride, arrays.any_precision());
    const Nest out_rows{{rows, stride}};
    const Nest out_batches{{batches, rows * stride}};
    RoundedProduct task{left, right, terms, {out.data, out_rows, out_batches, 0, out.precision}};
    if (draws.between(0, 1) == 0) {
        task.bias = arrays.make(draws.reals(rows + batches * columns), Precision::float32).data;
        task.bias_by_column = draws.between(0, 1) == 0;
        task.activation = draws.between(0, 1) == 0 ? Activation::relu : Activation::identity;
    }
    backend.run(task);
    std::vector<float> results;
    arrays.append(results, out, batches * rows * stride);
    return results;
}

/// A forward and a backward pass, or with `Cached` a forward pass that reads a cache, whose unused
/// places are NaN.
template <Index MostSize, Index LeastLength, Index MostLength, bool Cached = false>
std::vector<float> rounded_attention(Backend& backend, Draws draws) {
    constexpr Precision narrow = Precision::bfloat16;
    MixedArrays arrays(backend, draws);
    const Uploaded<std::uint32_t> step(backend, 2);
    RoundedAttentionBackward task{};
    task.groups = draws.between(1, 2);
    task.group_heads = 3 - task.groups;
    task.size = draws.between(MostSize / 2, MostSize);
    task.samples = MostLength > 100 ? 1 : draws.between(1, 2);
    task.length = LeastLength + some_size(draws, MostLength - LeastLength, 8);
    task.causal = draws.between(0, 2) > 0;
    task.scale = draws.between(0, 1) == 0 ? 1 : 30;
    task.window = some_window(draws, task.causal, Cached ? 100 : task.length);
    task.key_stride = task.tokens();
    std::vector<Sequence> sequences = some_sequences(draws, task.samples, task.length);
    task.group_stride = (task.group_heads + 2) * task.size * task.tokens();
    const Index inputs = task.groups * task.group_stride;
    const Index queries = task.heads() * task.tokens();
    task.qkv = arrays.make(draws.reals(inputs), narrow).narrow();
    task.keys = task.qkv + task.group_heads * task.size * task.tokens();
    if (Cached) {
        const std::vector<bool> used = place_in_cache(draws, sequences, 200);
        task.key_stride = std::ssize(used);
        task.group_stride = 2 * task.size * task.key_stride;
        std::vector<float> cache = hard_values(draws, task.groups * task.group_stride);
        for (std::size_t i = 0; i < cache.size(); ++i)
            cache[i] = used[i % used.size()] ? std::min(std::abs(cache[i]), 9.0F) : NAN;
        task.keys = arrays.make(cache, narrow).narrow();
    }
    const Buffer table = uploaded_sequences(backend, sequences);
    task.sequences = reinterpret_cast<const Sequence*>(table.get());
    const StoredOut output = arrays.zeros(queries * task.size, narrow);
    const StoredOut numbers = arrays.zeros(3 * queries, Precision::float32);
    task.output = output.narrow();
    task.largest = numbers.data;
    task.inverse = numbers.data + queries;
    task.shifts = numbers.data + 2 * queries;
    const std::uint32_t threshold = !Cached && draws.between(0, 2) == 0 ? 1U << 30U : 0;
    task.dropout = {
        {1, Purpose::dropout}, threshold, threshold > 0 ? 1.25F : 1, step.get(), 3, 4, 100};
    backend.run(RoundedAttentionForward{task});
    std::vector<float> results;
    if (!Cached) {
        const StoredOut gradient = arrays.zeros(inputs, narrow);
        task.delta = arrays.hard(queries * task.size, narrow).narrow();
        task.gradient = gradient.narrow();
        backend.run(task);
        arrays.append(results, gradient, inputs);
    }
    arrays.append(results, output, queries * task.size);
    arrays.append(results, numbers, 3 * queries);
    return results;
}

/// Copies, sums and dropout between every mix of precisions and orders.
std::vector<float> mixed_values(Backend& backend, Draws draws) {
    MixedArrays arrays(backend, draws);
    const Box box{{0, draws.between(1, 40)}, {0, draws.between(1, 5)}, {0, draws.between(1, 9)}};
    const Index samples = draws.between(1, 20);
    const Index count = box.size() * samples;
    const auto usual = static_cast<Order>(draws.between(0, 2));
    std::vector<Strided> views;
    for (int i = 0; i < 5; ++i) {
        const Order order =
            draws.between(0, 2) > 0 ? usual : static_cast<Order>(draws.between(0, 2));
        const Index lead = draws.between(0, 1);
        views.push_back(Section::packed(box, samples, order)
                            .of(arrays.hard(lead + count, arrays.any_precision()).from(lead)));
    }
    const Uploaded<std::uint32_t> step(backend, 2);
    backend.run(CopyValues{views[0], views[2]});
    backend.run(
        AddValues{views[0], views[1], views[3], static_cast<Activation>(draws.between(0, 1))});
    backend.run(ApplyDropout{{1, 0, step.get(), 0.3, Shape(40, 5, 9), {}}, views[1], views[4]});
    std::vector<float> results;
    for (const Strided& view : std::span(views).last(3))
        arrays.append(results, view.values(), count);
    return results;
}

}  // namespace

std::vector<KernelTrial> bfloat16_trials() {
    return {{"products in bfloat16", 70, rounded_product<90, 3, 100>},
            {"products in bfloat16 with many lines", 14, rounded_product<330, 1, 100>},
            {"products in bfloat16 with many leaves", 20, rounded_product<20, 21, 40>},
            {"attention in bfloat16", 14, rounded_attention<20, 0, 70>},
            {"attention in bfloat16 with many tokens", 6, rounded_attention<6, 128, 160>},
            {"attention in bfloat16 with large heads", 4, rounded_attention<150, 0, 40>},
            {"attention in bfloat16 with a cache", 10, rounded_attention<20, 0, 20, true>},
            {"values in both precisions", 60, mixed_values}};
}

}  // namespace ganglion::testing
