// Attention on tensor cores. No score is stored, and no two blocks add to one sum: the backward
// pass has one kernel that owns queries, and one that owns keys.

#include "backend/cuda/bfloat16/attention_block.cuh"
#include "backend/cuda/bfloat16/tensor_cores.hpp"

namespace ganglion::gpu {
namespace {

/// A block's shared memory: two stages of two boxes of other tokens, the numbers of those stages'
/// queries, and one or two boxes of own tokens.
template <int Size>
struct HeadBoxes {
    static constexpr unsigned each = Size * box_row_bytes;
    static constexpr unsigned numbers_bytes = 3 * key_block * sizeof(float);

    static constexpr std::size_t bytes(int own) {
        return box_alignment + (4 + own) * each + 2 * box_alignment;
    }
    __device__ static unsigned others(unsigned turn, int which) {
        return first_box() + (turn % 2 * 2 + which) * each;
    }
    __device__ static float* numbers(unsigned turn) {
        return shared_at<float>(first_box() + 4 * each + turn % 2 * numbers_bytes);
    }
    __device__ static unsigned own(int which) {
        return first_box() + 2 * box_alignment + (4 + which) * each;
    }
};

/// Which 64 tokens a block owns.
struct OwnRun : SequencePart {
    int unit;  ///< a head of queries, or a group

    constexpr Range range() const { return {first, first + std::min(count(), +key_block)}; }
};

struct AttentionLaunch {
    RoundedAttentionBackward task;
    bool in_chunks;
    unsigned runs;  ///< in a sample
    unsigned units;
    unsigned first_block = 0;  ///< of this launch

    constexpr unsigned blocks() const { return runs * units * static_cast<unsigned>(task.samples); }

    /// A block has 64 tokens of a sample, and takes the runs that start among those. With a causal
    /// mask, the blocks that have most to do start first.
    __device__ int first_token_of(unsigned block, bool owns_keys) const {
        const unsigned rank = block / (blocks() / runs);
        return static_cast<int>((owns_keys ? rank : runs - 1 - rank) * key_block +
                                block % (blocks() / runs) / units * task.length);
    }

    /// Calls body(own run) for each run that this block of threads takes.
    template <class Body>
    __device__ __forceinline__ void for_each_run(bool owns_keys, Body body) const {
        const unsigned block = first_block + blockIdx.x;
        const int first = first_token_of(block, owns_keys);
        OwnRun own{task.part_in_tile(first, first, key_block), static_cast<int>(block % units)};
        // Only `own` takes registers during the body.
        for (; own.count() > 0;
             own = {task.part_in_tile(own.token() + 1, own.token(), key_block), own.unit})
            body(own);
    }

    template <int Size>
    __device__ __forceinline__ void load(unsigned box, TokenRun from) const {
        start_loading<Size>(box, from, static_cast<unsigned>(task.size), in_chunks);
    }
};

/// Takes a block's queries through the keys and values that they see.
template <int Size>
class KeyWalk {
public:
    __device__ KeyWalk(const AttentionLaunch& launch, const OwnRun& own)
        : launch_(launch),
          own_(own),
          keys_(launch.task.keys_of(own.unit, own.sequence)),
          seen_(static_cast<unsigned>(launch.task.seen_by(own.sequence, own.range()).end)) {
        fetch(first_turn());
    }

    /// A turn is the number of a block of keys.
    __device__ unsigned first_turn() const {
        return static_cast<unsigned>(launch_.task.seen_by(own_.sequence, own_.first).begin /
                                     key_block);
    }

    /// Returns false after the last block of keys.
    __device__ __forceinline__ bool reach(unsigned turn) const {
        wait_for_copies<0>();
        __syncthreads();
        if ((turn + 1) * key_block < seen_) fetch(turn + 1);
        return turn * key_block < seen_;
    }
    __device__ __forceinline__ void find_scores(TokenPairs& scores, unsigned turn) const {
        multiply_heads<Size>(scores, HeadBoxes<Size>::own(0), HeadBoxes<Size>::others(turn, 0));
        // In 32 bits, since registers are short.
        const auto seen = [&](int token) {
            const int end = static_cast<int>(
                launch_.task.seen_by(own_.sequence, own_.first + token).end - turn * key_block);
            return Range{std::max(end, 0) - static_cast<int>(launch_.task.window), end};
        };
        hide_outside(scores, seen(own_token()), seen(own_token() + 8));
    }
    __device__ __forceinline__ void apply_dropout(TokenPairs& values, unsigned turn) const {
        const AttentionDropout& dropout = launch_.task.dropout;
        if (dropout.threshold == 0) return;
        const unsigned kept = kept_pairs([&](int query, int key) {
            return dropout.apply(1, own_.unit, own_.token() + query, turn * key_block + key) != 0;
        });
        drop(values, kept, dropout.scale);
    }

private:
    __device__ __forceinline__ void fetch(unsigned turn) const {
        const RoundedAttention& task = launch_.task;
        const Index first = Index{turn} * key_block;
        const Index stride = task.key_stride;
        launch_.load<Size>(HeadBoxes<Size>::others(turn, 0),
                           {keys_ + first, stride, seen_ - first});
        launch_.load<Size>(HeadBoxes<Size>::others(turn, 1),
                           {keys_ + task.size * stride + first, stride, seen_ - first});
        end_copy_group();
    }

    const AttentionLaunch& launch_;
    const OwnRun& own_;
    const Bfloat16* keys_;
    unsigned seen_;  ///< by the block's last query
};

/// Raises the ceiling of one of a thread's two queries, and returns the factor for its sums so far.
__device__ __forceinline__ float raise_ceiling(const RoundedAttention& task,
                                               const TokenPairs& scores, int half, float& ceiling) {
    float most = -INFINITY;
#pragma unroll
    for (int i = 0; i < key_block / 4; ++i) most = fmaxf(most, scores[i / 2][2 * half + i % 2]);
    most = fmaxf(most, __shfl_xor_sync(~0U, most, 1));
    most = fmaxf(most, __shfl_xor_sync(~0U, most, 2));
    const float before = ceiling;
    ceiling = task.raised(before, most);
    return rough_power_of_two(before - ceiling);
}

/// Every column of `totals` gets the sum of a query's rounded exponentials.
__device__ __forceinline__ void add_to_totals(Fragment& totals, const TokenPairs& exponentials) {
    constexpr unsigned ones = 0x3F803F80;
#pragma unroll
    for (int term = 0; term < key_block; term += instruction_terms) {
        unsigned a[4];
        round_to_operand(a, exponentials, term);
        multiply_fragments(totals, a, ones, ones);
    }
}

template <int Size>
__global__ void __launch_bounds__(attention_threads, Size == 64 ? 4 : 2)
    rounded_attention_kernel(AttentionLaunch launch) {
    using Room = HeadBoxes<Size>;
    const RoundedAttention& task = launch.task;
    launch.for_each_run(false, [&](const OwnRun& own) {
        launch.load<Size>(Room::own(0), {task.qkv + task.queries_at(own.unit) + own.token(),
                                         task.tokens(), own.count()});
        const KeyWalk<Size> walk(launch, own);
        Fragment sums[Size / 8]{};
        Fragment totals{};
        float ceilings[2]{lowest_ceiling, lowest_ceiling};
        for (unsigned turn = walk.first_turn(); walk.reach(turn); ++turn) {
            TokenPairs scores;
            walk.find_scores(scores, turn);
#pragma unroll
            for (int half = 0; half < 2; ++half) {
                const float shrink = raise_ceiling(task, scores, half, ceilings[half]);
                totals[2 * half] *= shrink;
#pragma unroll
                for (int i = 0; i < Size / 4; ++i) sums[i / 2][2 * half + i % 2] *= shrink;
            }
#pragma unroll
            for (int i = 0; i < key_block / 2; ++i)
                scores[i / 4][i % 4] = task.exponential(scores[i / 4][i % 4], ceilings[i / 2 % 2]);
            add_to_totals(totals, scores);
            walk.apply_dropout(scores, turn);
            add_weighted_tokens(sums, scores, Room::others(turn, 1));
        }
        const float inverses[2]{1 / totals[0], 1 / totals[2]};
        store_tokens(task, task.output + own.unit * task.size * task.tokens() + own.token(),
                     own.count(), sums, inverses);
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            const int token = own_token() + 8 * half;
            if (threadIdx.x % 4 != 0 || token >= own.count()) continue;
            task.largest[own.unit * task.tokens() + own.token() + token] = ceilings[half];
            task.inverse[own.unit * task.tokens() + own.token() + token] = inverses[half];
        }
    });
}

/// Puts what the backward pass needs to know about a block of queries into shared memory, as
/// [ceiling, inverse, shift][query].
__device__ __forceinline__ void store_numbers(const RoundedAttentionBackward& task, Index head,
                                              Index token, Index count, float* numbers) {
    if (threadIdx.x >= key_block) return;
    const Index query = head * task.tokens() + token + threadIdx.x;
    const bool exists = threadIdx.x < count;
    numbers[threadIdx.x] = exists ? task.largest[query] : 0;
    numbers[key_block + threadIdx.x] = exists ? task.inverse[query] : 0;
    numbers[2 * key_block + threadIdx.x] = exists ? task.shifts[query] : 0;
}

template <int Size>
__global__ void __launch_bounds__(attention_threads, Size == 64 ? 3 : 2)
    rounded_query_gradient_kernel(AttentionLaunch launch) {
    using Room = HeadBoxes<Size>;
    const RoundedAttentionBackward& task = launch.task;
    launch.for_each_run(false, [&](OwnRun own) {
        // Training has no cache, and saying so saves two registers.
        own.sequence.first_position = 0;
        own.sequence.first_key = own.sequence.first_token;
        const Index start = task.queries_at(own.unit) + own.token();
        launch.load<Size>(Room::own(0), {task.qkv + start, task.tokens(), own.count()});
        launch.load<Size>(Room::own(1),
                          {task.delta + own.unit * task.size * task.tokens() + own.token(),
                           task.tokens(), own.count()});
        const KeyWalk<Size> walk(launch, own);
        store_numbers(task, own.unit, own.token(), own.count(), Room::numbers(0));
        Fragment sums[Size / 8]{};
        for (unsigned turn = walk.first_turn(); walk.reach(turn); ++turn) {
            TokenPairs scores;
            TokenPairs slopes;
            walk.find_scores(scores, turn);
            multiply_heads<Size>(slopes, Room::own(1), Room::others(turn, 1));
            walk.apply_dropout(slopes, turn);
#pragma unroll
            for (int i = 0; i < key_block / 2; ++i) {
                const float* const numbers = Room::numbers(0) + own_token() + i / 2 % 2 * 8;
                float& slope = slopes[i / 4][i % 4];
                slope = task.slope(task.exponential(scores[i / 4][i % 4], numbers[0]), slope,
                                   numbers[key_block], numbers[2 * key_block]);
            }
            add_weighted_tokens(sums, slopes, Room::others(turn, 0));
        }
        store_tokens(task, task.gradient + start, own.count(), sums, {task.scale, task.scale});
    });
}

/// Takes a block's keys through the queries that see them, head after head.
template <int Size>
class QueryWalk {
public:
    /// A block of queries.
    struct Stop {
        int head;
        int first;
    };

    __device__ QueryWalk(const AttentionLaunch& launch, const OwnRun& own)
        : launch_(launch), own_(own) {
        fetch(first(), 0);
    }

    __device__ Stop first() const {
        return {own_.unit * static_cast<int>(launch_.task.group_heads),
                launch_.task.causal ? own_.first : 0};
    }
    __device__ Stop after(Stop stop) const {
        if (stop.first + key_block < launch_.task.seeing(own_.sequence, own_.range()).end)
            return {stop.head, stop.first + key_block};
        return {stop.head + 1, first().first};
    }
    /// Returns false after the last head.
    __device__ __forceinline__ bool reach(Stop stop, unsigned turn) const {
        const Index end = (own_.unit + 1) * launch_.task.group_heads;
        wait_for_copies<0>();
        __syncthreads();
        if (after(stop).head < end) fetch(after(stop), turn + 1);
        return stop.head < end;
    }
    __device__ int token_of(Stop stop) const { return own_.sequence.first_token + stop.first; }

private:
    __device__ __forceinline__ void fetch(Stop stop, unsigned turn) const {
        const RoundedAttentionBackward& task = launch_.task;
        const Index token = token_of(stop);
        const Index count = own_.sequence.length - stop.first;
        launch_.load<Size>(HeadBoxes<Size>::others(turn, 0),
                           {task.qkv + task.queries_at(stop.head) + token, task.tokens(), count});
        launch_.load<Size>(
            HeadBoxes<Size>::others(turn, 1),
            {task.delta + stop.head * task.size * task.tokens() + token, task.tokens(), count});
        end_copy_group();
        store_numbers(task, stop.head, token, count, HeadBoxes<Size>::numbers(turn));
    }

    const AttentionLaunch& launch_;
    const OwnRun& own_;
};

template <int Size>
__global__ void __launch_bounds__(attention_threads, 2)
    rounded_key_gradient_kernel(AttentionLaunch launch) {
    using Room = HeadBoxes<Size>;
    const RoundedAttentionBackward& task = launch.task;
    launch.for_each_run(true, [&](const OwnRun& own) {
        const Bfloat16* const keys = task.keys + own.unit * task.group_stride + own.token();
        launch.load<Size>(Room::own(0), {keys, task.tokens(), own.count()});
        launch.load<Size>(Room::own(1),
                          {keys + task.size * task.tokens(), task.tokens(), own.count()});
        const QueryWalk<Size> walk(launch, own);
        Fragment key_sums[Size / 8]{};
        Fragment value_sums[Size / 8]{};
        unsigned turn = 0;
        for (auto stop = walk.first(); walk.reach(stop, turn); stop = walk.after(stop), ++turn) {
            const bool drops = task.dropout.threshold != 0;
            const unsigned kept = !drops ? 0 : kept_pairs([&](int key, int query) {
                return task.dropout.apply(1, stop.head, walk.token_of(stop) + query,
                                          own.first + key) != 0;
            });
            TokenPairs weights;
            TokenPairs slopes;
            multiply_heads<Size>(weights, Room::own(0), Room::others(turn, 0));
            const auto seeing = [&](int key) {
                return task.seeing(own.sequence, {key, key + 1}).shifted(-stop.first);
            };
            hide_outside(weights, seeing(own.first + own_token()),
                         seeing(own.first + own_token() + 8));
            multiply_heads<Size>(slopes, Room::own(1), Room::others(turn, 1));
            if (drops) drop(slopes, kept, task.dropout.scale);
#pragma unroll
            for (int i = 0; i < key_block / 2; ++i) {
                const float* const numbers = Room::numbers(turn) + column_of(i);
                const float exponential = task.exponential(weights[i / 4][i % 4], numbers[0]);
                weights[i / 4][i % 4] = exponential * numbers[key_block];
                float& slope = slopes[i / 4][i % 4];
                slope = task.slope(exponential, slope, numbers[key_block], numbers[2 * key_block]);
            }
            if (drops) drop(weights, kept, task.dropout.scale);
            add_weighted_tokens(key_sums, slopes, Room::others(turn, 0));
            add_weighted_tokens(value_sums, weights, Room::others(turn, 1));
        }
        Bfloat16* const out = task.gradient + task.keys_at(own.unit) + own.token();
        store_tokens(task, out, own.count(), key_sums, {task.scale, task.scale});
        store_tokens(task, out + task.size * task.tokens(), own.count(), value_sums, {1, 1});
    });
}

template <int Size>
void launch_attention(const Device& device, const RoundedAttentionBackward& task, bool in_chunks) {
    const auto start = [&](void (*kernel)(AttentionLaunch), Index units, int own_boxes) {
        AttentionLaunch all{task, in_chunks,
                            static_cast<unsigned>(divide_up(task.length, key_block)),
                            static_cast<unsigned>(units)};
        for (; all.first_block < all.blocks(); all.first_block += most_blocks)
            launch(device, "attention on tensor cores", kernel,
                   {all.blocks() - all.first_block, attention_threads,
                    HeadBoxes<Size>::bytes(own_boxes)},
                   all);
    };
    if (task.gradient == nullptr) return start(rounded_attention_kernel<Size>, task.heads(), 1);
    find_shifts(device, task);
    start(rounded_query_gradient_kernel<Size>, task.heads(), 2);
    start(rounded_key_gradient_kernel<Size>, task.groups, 2);
}

}  // namespace

bool has_chunks(const RoundedAttentionBackward& task) {
    const auto address = [](const Bfloat16* start) {
        return reinterpret_cast<std::uintptr_t>(start);
    };
    return (task.length | task.key_stride | task.group_stride) % 8 == 0 &&
           (address(task.qkv) | address(task.keys) | address(task.delta)) % 16 == 0;
}

void attend_on_tensor_cores(const Device& device, const RoundedAttentionBackward& task,
                            bool in_chunks) {
    if (task.size <= 64) return launch_attention<64>(device, task, in_chunks);
    launch_attention<largest_head_on_tensor_cores>(device, task, in_chunks);
}

}  // namespace ganglion::gpu
