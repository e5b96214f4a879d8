#pragma once

// What attention's three kernels share. A block owns 64 queries, or 64 keys, of which each warp has
// 16. The other side's tokens pass through shared memory 64 at a time. A head's tokens are a box
// whose rows are its features, padded with zeros to `Size`.

#include "backend/cuda/bfloat16/boxes.cuh"
#include "backend/rounded_attention.hpp"
#include "backend/tensor_core.hpp"

namespace ganglion::gpu {

constexpr int attention_threads = 128;
static_assert(key_block == box_width);

/// A warp's values for its 16 own tokens and the 64 others.
using TokenPairs = Fragment[key_block / 8];

/// The own token of values 0 and 1 of each fragment. That of values 2 and 3 is 8 further on.
__device__ __forceinline__ int own_token() {
    return static_cast<int>(threadIdx.x / warp_size * 16 + threadIdx.x % warp_size / 4);
}

/// The column of value number `i` of a row of fragments.
__device__ __forceinline__ int column_of(int i) {
    return i / 4 * 8 + static_cast<int>(threadIdx.x % 4) * 2 + i % 2;
}

/// Some tokens of a head, as [feature][token].
struct TokenRun {
    const Bfloat16* start;
    Index stride;
    Index count;  ///< that exist, from the first on
};

template <int Size>
__device__ __forceinline__ void start_loading(unsigned box, TokenRun from, unsigned size,
                                              bool in_chunks) {
    const auto count = static_cast<unsigned>(std::min<Index>(from.count, +key_block));
    if (in_chunks && reinterpret_cast<std::uintptr_t>(from.start) % 16 == 0) {
        const unsigned token = threadIdx.x % 8 * 8;
#pragma unroll
        for (int i = 0; i < Size; i += attention_threads / 8) {
            const unsigned feature = i + threadIdx.x / 8;
            const int taken = feature < size ? chunk_count(token, count) : 0;
            start_chunk_copy(box + place_in_box<true>(token, feature),
                             from.start + (taken > 0 ? feature * from.stride + token : 0), taken);
        }
        return;
    }
    const unsigned token = threadIdx.x % key_block;
#pragma unroll 4
    for (unsigned feature = threadIdx.x / key_block; feature < Size;
         feature += attention_threads / key_block) {
        *shared_at<Bfloat16>(box + place_in_box<true>(token, feature)) =
            feature < size && token < count ? from.start[feature * from.stride + token]
                                            : Bfloat16{};
    }
}

/// Sums the products of each own token's features with each other token's.
template <int Size>
__device__ __forceinline__ void multiply_heads(TokenPairs& sums, unsigned own, unsigned others) {
    clear(sums);
#pragma unroll
    for (int feature = 0; feature < Size; feature += instruction_terms) {
        unsigned a[4];
        load_square<Side::left, true>(a, own, threadIdx.x / warp_size * 16, feature);
#pragma unroll
        for (int i = 0; i < key_block / 8; i += 2) {
            unsigned b[4];
            load_square<Side::right, true>(b, others, 8 * i, feature);
            multiply_fragments(sums[i], a, b[0], b[1]);
            multiply_fragments(sums[i + 1], a, b[2], b[3]);
        }
    }
}

/// Two fragments of sums, rounded, are the left operand of the next instruction.
__device__ __forceinline__ void round_to_operand(unsigned (&a)[4], const TokenPairs& weights,
                                                 int term) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        const Fragment& from = weights[term / 8 + i / 2];
        a[i] = round_pair(from[i % 2 * 2], from[i % 2 * 2 + 1]);
    }
}

/// Adds the other tokens, each times its rounded weight, to the own tokens' features.
template <int Count>
__device__ __forceinline__ void add_weighted_tokens(Fragment (&sums)[Count],
                                                    const TokenPairs& weights, unsigned others) {
#pragma unroll
    for (int term = 0; term < key_block; term += instruction_terms) {
        unsigned a[4];
        round_to_operand(a, weights, term);
#pragma unroll
        for (int i = 0; i < Count; i += 2) {
            unsigned b[4];
            load_square<Side::right, false>(b, others, 8 * i, term);
            multiply_fragments(sums[i], a, b[0], b[1]);
            multiply_fragments(sums[i + 1], a, b[2], b[3]);
        }
    }
}

/// Gives the scores outside a range of other tokens an exponential of 0. There is one range for
/// each of the thread's two own tokens.
__device__ __forceinline__ void hide_outside(TokenPairs& scores, Range upper, Range lower) {
    const int first[2]{static_cast<int>(upper.begin), static_cast<int>(lower.begin)};
    const int end[2]{static_cast<int>(upper.end), static_cast<int>(lower.end)};
    if (first[1] <= 0 && end[0] >= key_block) return;
#pragma unroll
    for (int i = 0; i < key_block / 2; ++i) {
        const int other = column_of(i);
        if (other < first[i / 2 % 2] || other >= end[i / 2 % 2]) scores[i / 4][i % 4] = -INFINITY;
    }
}

/// Which of a thread's 32 pairs of tokens dropout keeps. is_kept(own, other) draws for one.
template <class IsKept>
__device__ __forceinline__ unsigned kept_pairs(IsKept is_kept) {
    unsigned kept = 0;
#pragma unroll 1
    for (int i = 0; i < key_block / 2; ++i)
        kept |= (is_kept(own_token() + i / 2 % 2 * 8, column_of(i)) ? 1U : 0U) << i;
    return kept;
}

__device__ __forceinline__ void drop(TokenPairs& values, unsigned kept, float scale) {
#pragma unroll
    for (int i = 0; i < key_block / 2; ++i)
        values[i / 4][i % 4] = (kept >> i) % 2 == 1 ? values[i / 4][i % 4] * scale : 0.0F;
}

/// Stores the features of the first `count` own tokens, times a factor for each of the thread's
/// two. The +0 makes sure of the sign of a sum that has underflowed.
template <int Count>
__device__ __forceinline__ void store_tokens(const RoundedAttention& task, Bfloat16* start,
                                             Index count, const Fragment (&sums)[Count],
                                             const float (&factors)[2]) {
#pragma unroll
    for (int i = 0; i < 4 * Count; ++i) {
        const int token = own_token() + i / 2 % 2 * 8;
        if (token < count && column_of(i) < task.size)
            start[column_of(i) * task.tokens() + token] =
                Bfloat16::nearest((sums[i / 4][i % 4] + 0.0F) * factors[i / 2 % 2]);
    }
}

}  // namespace ganglion::gpu
