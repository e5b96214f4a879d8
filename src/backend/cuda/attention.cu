// Attention in tiles, with the bits of the formulas in backend/attention.hpp. Each of its four
// results is a sum of passing tokens times factors, which attention_tiles.cuh computes:
//
//   result                  a block owns   and sums   times
//   the output              queries        values     exponentials
//   the queries' gradient   queries        keys       slopes
//   the keys' gradient      keys           queries    slopes
//   the values' gradient    keys           deltas     weights

#include "backend/cuda/attention_part.cuh"
#include "backend/cuda/batches.cuh"
#include "backend/cuda/cuda_backend.hpp"

namespace ganglion::gpu {
namespace attention {
namespace {

/// The forward pass of one part. Thread i < own_tokens also keeps the statistics of query i.
class ForwardBlock {
public:
    __device__ ForwardBlock(const AttentionArrays& task, const Part& part)
        : part_(part),
          queries_(part.tokens_of(task.qkv + part.queries_at).from_token(part.first_own)),
          first_key_(static_cast<int>(part.keys_seen().begin)),
          keys_(part.keys(static_cast<int>(part.keys_seen().end))),
          values_(part.values(keys_.tokens).from_feature(part.first_feature)),
          products_(keys_.from_token(last_tile())) {}

    __device__ __forceinline__ void run() {
        const AttentionArrays& task = part_.task;
        const Quad largest = publish(find_largest(), task.largest);
        Patch sums{};
        const Quad inverse = publish(1 / add_values(largest, sums), task.inverse);
        part_.finish(sums, inverse, task.output + part_.head * part_.head_floats());
    }

private:
    __device__ static SharedTiles& tiles() { return TileProducts::tiles(); }
    __device__ static bool keeps_statistics() { return threadIdx.x < own_tokens; }
    /// The first key of the last tile.
    __device__ int last_tile() const {
        return (keys_.tokens - 1) / passing_tokens * passing_tokens;
    }

    __device__ Pairs pairs(int first) const {
        return {part_.task, part_.head, part_.sequence, first + Patch::first_row(),
                part_.first_own + Patch::first_own()};
    }

    __device__ __forceinline__ void find_scores(int first, const Strip& next) {
        scores_ = products_.dots<0>(queries_, keys_.from_token(first), next);
        scores_.for_each([&](float& value, int, int) { value *= part_.task.scale; });
    }

    /// Goes backwards, so that add_values finds the first tile's scores ready. As in the formulas,
    /// the lowest key wins a tie between +0 and -0.
    __device__ __forceinline__ float find_largest() {
        float top = -INFINITY;
        for (int first = last_tile(); first >= first_key_; first -= passing_tokens) {
            find_scores(first, first > first_key_ ? keys_.from_token(first - passing_tokens)
                                                  : values_.from_token(first));
            pairs(first).hide(scores_, -INFINITY);
            Quad tops{{-INFINITY, -INFINITY, -INFINITY, -INFINITY}};
            scores_.for_each([&](float score, int, int query) {
                tops.at[query] = score > tops.at[query] ? score : tops.at[query];
            });
            tops.store(tiles().factors + Patch::first_row() / 4 * own_tokens + Patch::first_own());
            __syncthreads();
            if (!keeps_statistics()) continue;
#pragma unroll
            for (int row = passing_tokens / 4 - 1; row >= 0; --row) {
                const float each = tiles().factors[row * own_tokens + threadIdx.x];
                top = each >= top ? each : top;
            }
        }
        return top;
    }

    /// Returns the sum of the exponentials.
    __device__ __forceinline__ float add_values(const Quad& largest, Patch& sums) {
        float* const undropped = tiles().own[1];  // which only the backward pass needs
        float total = 0;
        for (int first = first_key_;;) {
            Patch weights = scores_;
            weights.for_each([&](float& value, int, int query) {
                value = softmax_exp(value - largest.at[query]);
            });
            pairs(first).hide(weights, 0);
            weights.store(undropped);
            pairs(first).drop(weights);
            weights.store(tiles().factors);
            products_.advance(keys_.from_token(first + passing_tokens));
            TileProducts::add_tokens<false>(sums, values_.from_token(first),
                                            part_.last_key_seen(first));
            if (keeps_statistics()) {
#pragma unroll
                for (int key = 0; key < passing_tokens; ++key)
                    total += undropped[key * own_tokens + threadIdx.x];
            }
            first += passing_tokens;
            if (first >= keys_.tokens) return total;
            find_scores(first, values_.from_token(first));
        }
    }

    /// Writes a statistic to an array [head][tokens], and gives each thread those of its queries.
    __device__ Quad publish(float statistic, float* array) const {
        const AttentionArrays& task = part_.task;
        const Index query = part_.first_own + threadIdx.x;
        if (keeps_statistics()) {
            tiles().per_token[threadIdx.x] = statistic;
            if (part_.first_feature == 0 && query < part_.sequence.length)
                array[part_.head * task.tokens() + part_.sequence.first_token + query] = statistic;
        }
        __syncthreads();
        return Quad::load(tiles().per_token + Patch::first_own());
    }

    const Part& part_;
    Strip queries_;
    int first_key_;
    Strip keys_;
    Strip values_;
    TileProducts products_;
    Patch scores_;
};

enum class Of { queries, keys, values };

/// One part of a gradient.
template <Of What>
class GradientBlock {
public:
    __device__ GradientBlock(const AttentionBackward& task, const Part& part)
        : task_(task), part_(part), products_(opening(start())) {}

    __device__ __forceinline__ void run() {
        Patch sums{};
        load_statistics(start());
        for (Place place = start(); place.head < heads(); place = after(place))
            add_tile(place, sums);
        const Index later_heads = owns_keys ? task_.group_heads + (What == Of::values ? 1 : 0) : 0;
        part_.finish(sums, {{1, 1, 1, 1}},
                     task_.gradient + part_.queries_at + later_heads * part_.head_floats());
    }

private:
    static constexpr bool owns_keys = What != Of::queries;

    /// Where a passing tile starts. `head` counts from the part's head.
    struct Place {
        int head;
        int token;
    };

    /// One side of the two dot products.
    struct Side {
        Strip of_score;   ///< queries or keys
        Strip of_direct;  ///< deltas or values, which give the gradient of a weight

        __device__ Side from_token(int first) const {
            return {of_score.from_token(first), of_direct.from_token(first)};
        }
    };

    __device__ int heads() const { return owns_keys ? static_cast<int>(task_.group_heads) : 1; }
    /// The tokens that pass by.
    __device__ Range others() const {
        return owns_keys ? task_.seeing(part_.sequence, part_.own()) : part_.keys_seen();
    }

    __device__ Place start() const { return {0, static_cast<int>(others().begin)}; }
    __device__ int end_token() const { return static_cast<int>(others().end); }

    __device__ Place after(Place place) const {
        const int token = place.token + passing_tokens;
        return token < end_token() ? Place{place.head, token}
                                   : Place{place.head + 1, start().token};
    }

    __device__ Side queries(int head) const {
        return {part_.tokens_of(task_.qkv + part_.queries_at + head * part_.head_floats()),
                part_.tokens_of(task_.delta + (part_.head + head) * part_.head_floats())};
    }
    __device__ Side keys() const { return {part_.keys(end_token()), part_.values(end_token())}; }
    __device__ Side own() const {
        return (owns_keys ? keys() : queries(0)).from_token(part_.first_own);
    }
    /// After the last head, it is empty.
    __device__ Side passing(Place place) const {
        return (owns_keys ? queries(place.head) : keys())
            .from_token(place.head < heads() ? place.token : part_.sequence.length);
    }
    /// The strip that add_tile reads first.
    __device__ Strip opening(Place place) const {
        return What == Of::values ? passing(place).of_score : passing(place).of_direct;
    }
    /// The strip that it reads last.
    __device__ Strip summed(Place place) const {
        return (What == Of::values ? passing(place).of_direct : passing(place).of_score)
            .from_feature(part_.first_feature);
    }
    /// Whether the scores leave that strip in shared memory.
    __device__ bool summed_stays() const {
        return What != Of::values && task_.size <= slice_features;
    }

    __device__ Pairs pairs(Place place) const {
        const int own = part_.first_own + Patch::first_own();
        const int other = place.token + Patch::first_row();
        return {task_, part_.head + place.head, part_.sequence, owns_keys ? own : other,
                owns_keys ? other : own};
    }
    /// Changes between [passing token][own token] and [key][query].
    __device__ static Patch turned(const Patch& patch) {
        return owns_keys ? patch.transposed() : patch;
    }

    __device__ void load_statistics(Place place) {
        largest_ = pairs(place).of_queries(task_.largest);
        inverse_ = pairs(place).of_queries(task_.inverse);
        means_ = pairs(place).of_queries(task_.means);
    }

    /// The values' gradient takes them after dropout, and the slopes take them before.
    __device__ __forceinline__ Patch find_weights(Place place) {
        const Strip next = summed_stays() ? opening(after(place)) : summed(place);
        Patch patch = turned(products_.dots<0>(own().of_score, passing(place).of_score, next));
        patch.for_each([&](float& value, int, int query) {
            value = softmax_exp(value * task_.scale - largest_.at[query]) * inverse_.at[query];
        });
        if (What == Of::values) pairs(place).drop(patch);
        return patch;
    }

    /// As in AttentionBackward::slope.
    __device__ __forceinline__ Patch find_slopes(Place place) {
        const Side other = passing(place);
        Patch direct = turned(products_.dots<1>(own().of_direct, other.of_direct, other.of_score));
        pairs(place).drop(direct);
        Patch patch = find_weights(place);
        patch.for_each([&](float& value, int key, int query) {
            value = value * (direct.rows[key].at[query] - means_.at[query]) * task_.scale;
        });
        return patch;
    }

    __device__ __forceinline__ void add_tile(Place place, Patch& sums) {
        Patch factors = What == Of::values ? find_weights(place) : find_slopes(place);
        pairs(place).hide(factors, 0);
        turned(factors).store(TileProducts::tiles().factors);
        if (summed_stays()) {
            __syncthreads();
        } else {
            products_.advance(opening(after(place)));
        }
        if (owns_keys && after(place).head < heads()) load_statistics(after(place));
        TileProducts::add_tokens<owns_keys>(
            sums, summed(place),
            owns_keys ? part_.first_query_seeing(place.token) : part_.last_key_seen(place.token));
    }

    const AttentionBackward& task_;
    const Part& part_;
    TileProducts products_;
    // These are of the thread's queries.
    Quad largest_;
    Quad inverse_;
    Quad means_;
};

/// An A100's shared memory holds three blocks.
constexpr int resident_blocks = 3;

/// Runs a `Block` on each of the parts that this block of threads takes.
template <class Block, class Task>
__device__ __forceinline__ void run_parts(const Task& task, const Parts& parts, Index head,
                                          bool owns_keys) {
    const int first = parts.first_token(task, owns_keys);
    for (SequencePart own = task.part_in_tile(first, first, own_tokens); own.count() > 0;
         own = task.part_in_tile(own.token() + 1, own.token(), own_tokens)) {
        const Part part{task, head, own.sequence, parts.first_feature(), own.first};
        Block(task, part).run();
        __syncthreads();
    }
}

__global__ void __launch_bounds__(block_threads, resident_blocks)
    forward_kernel(AttentionForward task, Parts parts) {
    run_parts<ForwardBlock>(task, parts, parts.head(), false);
}

/// The parts' heads are those of the keys, then of the queries, and then of the values.
__global__ void __launch_bounds__(block_threads, resident_blocks)
    backward_kernel(AttentionBackward task, Parts parts) {
    const Index head = parts.head() - task.groups;
    if (head < 0) {
        run_parts<GradientBlock<Of::keys>>(task, parts, parts.head() * task.group_heads, true);
    } else if (head < task.heads()) {
        run_parts<GradientBlock<Of::queries>>(task, parts, head, false);
    } else {
        run_parts<GradientBlock<Of::values>>(task, parts, (head - task.heads()) * task.group_heads,
                                             true);
    }
}

/// Queries are few and each reads much, so blocks of one warp spread them over the GPU.
constexpr int mean_threads = 32;

/// Fills AttentionBackward::means, with a thread for each query.
__global__ void __launch_bounds__(mean_threads, 16)
    means_kernel(AttentionBackward task, Divider<std::uint64_t> tokens) {
    for (Index query = Index{blockIdx.x} * mean_threads + threadIdx.x;
         query < task.heads() * task.tokens(); query += Index{gridDim.x} * mean_threads) {
        auto head = static_cast<std::uint64_t>(query);
        const auto token = static_cast<Index>(tokens.take(head));
        const Index first = static_cast<Index>(head) * task.size * task.tokens() + token;
        const auto load = [&](Index feature) {
            const Index at = first + feature * task.tokens();
            return std::array{task.delta[at], task.output[at]};
        };
        float mean = 0;
        in_batches<32>({0, task.size}, load,
                       [&](std::array<float, 2> pair) { mean = fmaf(pair[0], pair[1], mean); });
        task.means[query] = mean;
    }
}

}  // namespace
}  // namespace attention

void CudaBackend::compute(const AttentionForward& task) {
    attention::Parts(task, task.heads())
        .launch_all(device_, "the attention kernel", attention::forward_kernel, task);
}

void CudaBackend::compute(const AttentionBackward& task) {
    const Index blocks = divide_up(task.heads() * task.tokens(), attention::mean_threads);
    launch(device_, "the attention's means kernel", attention::means_kernel,
           {blocks, attention::mean_threads}, task, task.tokens());
    attention::Parts(task, 2 * task.groups + task.heads())
        .launch_all(device_, "the attention's gradient kernel", attention::backward_kernel, task);
}

}  // namespace ganglion::gpu
