#include "tests/support/kernel_trials.hpp"

namespace ganglion::testing {
namespace {

/// Random queries, keys and values, and room for the results of the forward pass.
class AttentionTrial {
public:
    AttentionTrial(Backend& backend, Draws& draws, Index size, Index length)
        : backend_(backend), draws_(draws), step_(backend, 2) {
        task_.groups = draws.between(1, 2);
        task_.group_heads = draws.between(1, 2);
        task_.size = size;
        task_.samples = draws.between(1, 2);
        task_.length = length;
        task_.causal = draws.between(0, 2) > 0;
        // The smallest scale rounds many scores to +0 and -0, which then tie for the largest.
        task_.scale = draws.between(0, 7) == 0 && size < 20 ? 0x1p-149F : 3;
        task_.window = some_window(draws, task_.causal, length);
        task_.key_stride = task_.tokens();
        sequences_ = some_sequences(draws, task_.samples, length);
        task_.group_stride = (task_.group_heads + 2) * size * task_.tokens();
        task_.qkv = reals(task_.groups * task_.group_stride);
        task_.keys = task_.qkv + task_.group_heads * size * task_.tokens();
        task_.output = room(queries() * size);
        task_.largest = room(queries());
        task_.inverse = room(queries());
        const std::uint32_t threshold = draws.between(0, 2) == 0 ? 1U << 30U : 0;
        task_.dropout = {{1, Purpose::dropout}, threshold, 1.25F, step_.get(), 3, 4, 100};
    }

    /// The results of a forward pass, and then the gradient.
    std::vector<float> train() {
        std::vector<float> results = forward();
        const Index floats = task_.groups * task_.group_stride;
        const Buffer gradient = backend_.allocate(floats);
        backend_.run(AttentionBackward{task_, reals(queries() * task_.size), gradient.get(),
                                       room(queries())});
        append(results, backend_, gradient, floats);
        return results;
    }

    /// The results of a forward pass that reads a cache, whose unused places are NaN.
    std::vector<float> generate() {
        const std::vector<bool> used = place_in_cache(draws_, sequences_, 250);
        task_.window = some_window(draws_, task_.causal, 150);
        task_.key_stride = std::ssize(used);
        task_.group_stride = 2 * task_.size * task_.key_stride;
        std::vector<float> cache = draws_.reals(task_.groups * task_.group_stride);
        for (std::size_t i = 0; i < cache.size(); ++i) {
            if (!used[i % used.size()]) cache[i] = NAN;
        }
        task_.keys = buffers_.emplace_back(uploaded(backend_, cache)).get();
        return forward();
    }

private:
    Index queries() const { return task_.heads() * task_.tokens(); }
    float* room(Index count) { return buffers_.emplace_back(backend_.allocate(count)).get(); }
    float* reals(Index count) {
        return buffers_.emplace_back(uploaded(backend_, draws_.reals(count))).get();
    }

    /// The output, and its statistics.
    std::vector<float> forward() {
        task_.sequences = reinterpret_cast<const Sequence*>(
            buffers_.emplace_back(uploaded_sequences(backend_, sequences_)).get());
        backend_.run(AttentionForward{task_});
        std::vector<float> results(queries() * (task_.size + 2));
        backend_.download(task_.largest, std::span(results).first(queries()));
        backend_.download(task_.inverse, std::span(results).subspan(queries(), queries()));
        backend_.download(task_.output, std::span(results).subspan(2 * queries()));
        return results;
    }

    Backend& backend_;
    Draws& draws_;
    Uploaded<std::uint32_t> step_;
    std::vector<Buffer> buffers_;
    std::vector<Sequence> sequences_;
    AttentionArrays task_{};
};

/// Whole vectors and tiles have paths of their own, so a count is often rounded up to them.
Index some_count(Draws& draws, Index least, Index most) {
    const Index count = draws.between(least, draws.between(least, most));
    return round_up(count, std::array{1, 1, 4, 32}.at(draws.between(0, 3)));
}

template <Index LeastSize, Index MostSize, Index LeastLength, Index MostLength>
std::vector<float> training(Backend& backend, Draws draws) {
    const Index size = some_count(draws, LeastSize, MostSize);
    const Index length = some_count(draws, LeastLength, MostLength);
    return AttentionTrial(backend, draws, size, length).train();
}

/// A prompt, or one new token, after some that are in the cache.
std::vector<float> generation(Backend& backend, Draws draws) {
    const Index size = some_count(draws, 1, 140);
    const Index length = draws.between(0, 1) == 0 ? 1 : some_count(draws, 1, 70);
    return AttentionTrial(backend, draws, size, length).generate();
}

}  // namespace

std::vector<KernelTrial> attention_trials() {
    // A GPU takes a head's features, and the keys or queries that it sums, 64 at a time.
    return {{"attention", 24, training<1, 64, 1, 100>},
            {"attention with many tokens", 6, training<1, 12, 129, 200>},
            {"attention with large heads", 4, training<65, 200, 40, 90>},
            {"attention with a cache", 20, generation}};
}

}  // namespace ganglion::testing
