#pragma once

// Which tokens a block and a thread of the attention kernels work on.

#include "backend/attention.hpp"
#include "backend/cuda/attention_tiles.cuh"

namespace ganglion::gpu::attention {

/// What one block computes: a slice of the features of its own tokens.
struct Part {
    const AttentionArrays& task;
    Index head;  ///< for a block that owns keys, the first of their group
    Sequence sequence;
    int first_feature;
    int first_own;

    // These divide, and so are computed once.
    Index queries_at = task.queries_at(head);
    const float* first_key = task.keys_of(head, sequence);

    __device__ Index head_floats() const { return task.size * task.tokens(); }

    /// The sequence's tokens of a head that is [size][tokens].
    __device__ Strip tokens_of(const float* array) const {
        return {array + sequence.first_token, task.tokens(), static_cast<int>(task.size),
                sequence.length};
    }
    __device__ Strip keys(int count) const {
        return {first_key, task.key_stride, static_cast<int>(task.size), count};
    }
    __device__ Strip values(int count) const {
        Strip strip = keys(count);
        strip.data += task.size * strip.stride;
        return strip;
    }

    __device__ Range own() const {
        return {first_own, std::min(first_own + own_tokens, sequence.length)};
    }

    /// The keys that the block's own queries see, from the start of a tile.
    __device__ Range keys_seen() const {
        const Range seen = task.seen_by(sequence, own());
        return {seen.begin - seen.begin % passing_tokens, seen.end};
    }

    /// For TileProducts::add_tokens, given the first passing key.
    __device__ int last_key_seen(int first) const {
        return task.causal ? sequence.first_position + first_own - first : passing_tokens;
    }
    /// Likewise, given the first passing query.
    __device__ int first_query_seeing(int first) const {
        return task.causal ? first_own - first : -own_tokens;
    }

    /// Writes the finished sums, times their token's factor, to a head that is [size][tokens].
    __device__ __forceinline__ void finish(Patch sums, const Quad& factors, float* array) const {
        sums.for_each([&](float& sum, int, int own) { sum = (sum + 0.0F) * factors.at[own]; });
        const int feature = first_feature + Patch::first_row();
        const int token = first_own + Patch::first_own();
        float* const to = array + feature * task.tokens() + sequence.first_token + token;
#pragma unroll
        for (int f = 0; f < 4; ++f) {
            if (feature + f < task.size)
                sums.rows[f].store(to + f * task.tokens(), sequence.length - token);
        }
    }
};

/// Shares the parts among blocks. A block's digits are its slice, its sample, its head, and a tile
/// of the sample's tokens. It takes the parts that start in that tile, which is one unless the
/// sample has several sequences.
class Parts {
public:
    Parts(const AttentionArrays& task, Index heads)
        : tiles_(divide_up(task.length, own_tokens)),
          count_(divide_up(task.size, slice_features) * task.samples * heads * tiles_),
          digits_(divide_up(task.size, slice_features), task.samples, heads) {}

    template <class Task>
    void launch_all(const Device& device, const char* name, void (*kernel)(Task, Parts),
                    const Task& task) {
        for (first_ = 0; first_ < count_; first_ += most_blocks) {
            launch(device, name, kernel, {count_ - first_, block_threads, sizeof(SharedTiles)},
                   task, *this);
        }
    }

    __device__ Index head() const { return digits_(first_ + blockIdx.x)[2]; }

    /// Where the block's tile starts, among all tokens. Under a causal mask, the first keys and the
    /// last queries have the most work, and so their blocks start first.
    __device__ int first_token(const AttentionArrays& task, bool owns_keys) const {
        const Position digit = digits_(first_ + blockIdx.x);
        const Index first = (owns_keys ? digit[3] : tiles_ - 1 - digit[3]) * own_tokens;
        return static_cast<int>(first + digit[1] * task.length);
    }

    __device__ int first_feature() const {
        return static_cast<int>(digits_(first_ + blockIdx.x)[0] * slice_features);
    }

private:
    Index tiles_;
    Index count_;
    Digits digits_;
    Index first_ = 0;  ///< the part of this launch's first block
};

/// A thread's 4 keys and 4 queries. Its patches are [key][query].
struct Pairs {
    const AttentionArrays& task;
    Index head;
    const Sequence& sequence;
    int first_key;
    int first_query;

    __device__ Index first_token() const { return sequence.first_token + first_query; }

    /// Reads these queries' values from an array [head][tokens].
    __device__ Quad of_queries(const float* array) const {
        const float* const from = array + head * task.tokens() + first_token();
        const int count = sequence.length - first_query;
        Quad quad;
#pragma unroll
        for (int query = 0; query < 4; ++query) quad.at[query] = query < count ? from[query] : 0.0F;
        return quad;
    }

    /// Overwrites the values of the keys that their query does not see.
    __device__ void hide(Patch& patch, float instead) const {
        const int queries = sequence.length - first_query;
        const int keys = static_cast<int>(task.seen_by(sequence, first_query).end) - first_key;
        const auto window = static_cast<int>(task.window);
        if (queries >= 4 && keys >= 4 && keys + 3 <= window) return;
        patch.for_each([&](float& value, int key, int query) {
            const int seen = keys + (task.causal ? query : 0);
            value = query < queries && key < seen && seen - key <= window ? value : instead;
        });
    }

    __device__ __forceinline__ void drop(Patch& patch) const {
        if (task.dropout.threshold == 0) return;
#pragma unroll
        for (int query = 0; query < 4; ++query) {
            const auto bits = task.dropout.draw(head, first_token() + query, first_key);
#pragma unroll
            for (int key = 0; key < 4; ++key)
                patch.rows[key].at[query] =
                    task.dropout.apply(patch.rows[key].at[query], bits[key]);
        }
    }
};

}  // namespace ganglion::gpu::attention
