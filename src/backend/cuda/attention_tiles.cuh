#pragma once

// The two products that attention is made of, on tiles in shared memory. A block owns 32 tokens,
// and other tokens pass by, 64 at a time. For each such tile, the block
//
//   1. takes the dot product of each of its own tokens with each passing token,
//   2. turns those into factors, and
//   3. adds factor * passing token to the sums of its own tokens.
//
// Each sum stays in one thread's register, and so is one chain in ascending order. Every tile is
// [feature][token], as in global memory, and none is transposed.

#include "backend/cuda/quad.cuh"

namespace ganglion::gpu::attention {

/// A sum cannot be shared between threads, so only small tiles give the GPU enough blocks. With
/// these, 8 heads of 1,024 tokens still make 256 blocks.
constexpr int own_tokens = 32;
constexpr int passing_tokens = 64;
/// The features in a tile. A larger head is cut into slices, and each slice of its sums has a block
/// of its own, which repeats the dot products.
constexpr int slice_features = 64;
constexpr int block_threads = own_tokens * passing_tokens / 16;

/// The 4 x 4 values that one thread has of a product.
struct Patch {
    Quad rows[4];

    // A thread has 4 own tokens, and 4 rows, which are passing tokens or features. Lanes that
    // differ in bit 0 have the same rows, and lanes that differ in bit 1 have the same own tokens.
    // Shared memory serves such pairs together, and so a 128-bit load takes two cycles, not four.
    __device__ static int first_own() { return 4 * (threadIdx.x % 2 + threadIdx.x / 4 % 4 * 2); }
    __device__ static int first_row() { return 4 * (threadIdx.x / 2 % 2 + threadIdx.x / 16 * 2); }

    /// Calls body(value, row, column) for each value.
    template <class Body>
    __device__ __forceinline__ void for_each(Body body) {
#pragma unroll
        for (int i = 0; i < 16; ++i) body(rows[i / 4].at[i % 4], i / 4, i % 4);
    }

    __device__ Patch transposed() const {
        Patch result;
        result.for_each([&](float& value, int row, int column) { value = rows[column].at[row]; });
        return result;
    }

    /// Writes the patch to its place in an array [row][own token].
    __device__ void store(float* array) const {
#pragma unroll
        for (int i = 0; i < 4; ++i)
            rows[i].store(array + (first_row() + i) * own_tokens + first_own());
    }
};

/// A part of one head of one sequence in global memory, as [feature][token]. It may be empty.
struct Strip {
    const float* data;
    Index stride;
    int features;
    int tokens;

    __device__ Strip from_feature(int first) const {
        return {data + first * stride, stride, features - first, tokens};
    }
    __device__ Strip from_token(int first) const {
        return {data + first, stride, features, tokens - first};
    }
};

/// A block's shared memory.
struct SharedTiles {
    /// The padding puts features that are 4 apart in different banks.
    static constexpr int pitch = passing_tokens + 4;

    float own[2][slice_features * own_tokens];   ///< [feature][own token]
    float passing[slice_features * pitch];       ///< [feature][passing token]
    float factors[passing_tokens * own_tokens];  ///< [passing token][own token]
    float per_token[own_tokens];                 ///< a statistic of each own token
};

/// A thread's share of a passing tile, on its way from global to shared memory.
class TileShare {
public:
    /// Reads the start of a strip. What lies outside the strip becomes 0.
    __device__ __forceinline__ void load(const Strip& strip) {
        const float* from = strip.data + feature() * strip.stride + token();
        const int tokens = strip.tokens - token();
        const int features = tokens > 0 ? strip.features - feature() : 0;
        const bool whole_quads = strip.tokens >= passing_tokens || strip.tokens % 4 == 0;
        if (whole_quads && strip.stride % 4 == 0 && Quad::fits(strip.data)) {
#pragma unroll
            for (int f = 0; f < slice_features; f += step, from += step * strip.stride)
                quads_[f / step] = f < features ? Quad::load(from) : Quad{};
            return;
        }
#pragma unroll
        for (int f = 0; f < slice_features; f += step, from += step * strip.stride) {
#pragma unroll
            for (int i = 0; i < 4; ++i)
                quads_[f / step].at[i] = f < features && i < tokens ? from[i] : 0.0F;
        }
    }

    __device__ __forceinline__ void store(float* tile) const {
#pragma unroll
        for (int f = 0; f < slice_features; f += step)
            quads_[f / step].store(tile + (feature() + f) * SharedTiles::pitch + token());
    }

private:
    static constexpr int across = passing_tokens / 4;
    static constexpr int step = block_threads / across;

    __device__ static int feature() { return threadIdx.x / across; }
    __device__ static int token() { return threadIdx.x % across * 4; }

    Quad quads_[slice_features / step];
};

/// All of a block's threads make the same calls. The next passing tile is always on its way into
/// registers, so each call that uses one up is told which strip comes next.
class TileProducts {
public:
    __device__ explicit TileProducts(const Strip& first) { coming_.load(first); }

    /// The dot products, as [passing token][own token]. `passing` is the strip that was announced
    /// last, and its last slice stays in shared memory. `own` is kept in SharedTiles::own[Slot].
    template <int Slot>
    __device__ __forceinline__ Patch dots(const Strip& own, const Strip& passing,
                                          const Strip& next) {
        Patch sums{};
        for (int first = 0; first < own.features; first += slice_features) {
            const int left = own.features - first;
            __syncthreads();
            if (!kept_[Slot]) copy_own(own.from_feature(first), tiles().own[Slot]);
            kept_[Slot] = own.features <= slice_features;
            replace_passing(left > slice_features ? passing.from_feature(first + slice_features)
                                                  : next);
            if (Patch::first_row() < passing.tokens) add_features(sums, tiles().own[Slot], left);
        }
        sums.for_each([](float& sum, int, int) { sum += 0.0F; });
        return sums;
    }

    /// Waits for all threads, and moves the strip that was announced last into shared memory.
    __device__ __forceinline__ void advance(const Strip& next) {
        __syncthreads();
        replace_passing(next);
    }

    /// Adds the passing tile, times SharedTiles::factors, to sums that are [feature][own token].
    /// The factors past the end of `passing` must be 0. Own token i takes the passing tokens up to
    /// i + diagonal, or if `Onwards`, those from there on. The others are not multiplied by 0,
    /// since they may be infinite.
    template <bool Onwards>
    __device__ __forceinline__ static void add_tokens(Patch& sums, const Strip& passing,
                                                      int diagonal) {
        if (Patch::first_row() >= passing.features) return;
        const float* values = tiles().passing + Patch::first_row() * SharedTiles::pitch;
        const float* factors = tiles().factors + Patch::first_own();
#pragma unroll 1
        for (int first = 0; first < passing.tokens && first < passing_tokens; first += unrolled) {
            const int edge = diagonal + Patch::first_own() - first;
            Quad features[4];
#pragma unroll
            for (int t = 0; t < unrolled; ++t) {
#pragma unroll
                for (int f = 0; f < 4; ++f) {
                    if (t % 4 == 0) features[f] = Quad::load(values + f * SharedTiles::pitch + t);
                }
                const Quad factor = Quad::load(factors + t * own_tokens);
                sums.for_each([&](float& sum, int f, int i) {
                    if (Onwards ? t - i >= edge : t - i <= edge)
                        sum = fmaf(factor.at[i], features[f].at[t % 4], sum);
                });
            }
            values += unrolled;
            factors += unrolled * own_tokens;
        }
    }

    __device__ static SharedTiles& tiles() { return *shared<SharedTiles>(); }

private:
    /// The terms in one turn of an inner loop. A tile's padding with zeros completes the last turn.
    static constexpr int unrolled = 16;

    __device__ __forceinline__ static void copy_own(const Strip& own, float* tile) {
        constexpr int step = block_threads / own_tokens;
        const int feature = threadIdx.x / own_tokens;
        const int token = threadIdx.x % own_tokens;
        const int features = token < own.tokens ? own.features - feature : 0;
        const float* from = own.data + feature * own.stride + token;
        float values[slice_features / step];  // so that all the loads are under way at once
#pragma unroll
        for (int f = 0; f < slice_features; f += step, from += step * own.stride)
            values[f / step] = f < features ? *from : 0.0F;
#pragma unroll
        for (int f = 0; f < slice_features; f += step)
            tile[f * own_tokens + threadIdx.x] = values[f / step];
    }

    __device__ __forceinline__ void replace_passing(const Strip& next) {
        coming_.store(tiles().passing);
        coming_.load(next);
        __syncthreads();
    }

    __device__ __forceinline__ static void add_features(Patch& sums, const float* own, int count) {
        const float* passing = tiles().passing + Patch::first_row();
        own += Patch::first_own();
#pragma unroll 1
        for (int first = 0; first < count && first < slice_features; first += unrolled) {
#pragma unroll
            for (int f = 0; f < unrolled; ++f) {
                const Quad owns = Quad::load(own + f * own_tokens);
                const Quad others = Quad::load(passing + f * SharedTiles::pitch);
#pragma unroll
                for (int row = 0; row < 4; ++row) sums.rows[row].add_product(others.at[row], owns);
            }
            own += unrolled * own_tokens;
            passing += unrolled * SharedTiles::pitch;
        }
    }

    TileShare coming_;
    bool kept_[2] = {false, false};
};

}  // namespace ganglion::gpu::attention
