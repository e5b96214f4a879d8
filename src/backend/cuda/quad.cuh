#pragma once

#include "backend/bfloat16.hpp"
#include "backend/cuda/launch.cuh"

namespace ganglion::gpu {

/// Rounds two values to bfloat16. The first gets the low half.
__device__ __forceinline__ unsigned round_pair(float first, float second) {
#ifdef __CUDA_ARCH__
    unsigned pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
    return pair;
#else
    return Bfloat16::nearest(first).bits | unsigned{Bfloat16::nearest(second).bits} << 16U;
#endif
}

/// Four floats that move in one 128-bit access. They stay in registers as long as every index is a
/// constant, and so every loop over them is unrolled.
struct alignas(16) Quad {
    float at[4];

    __host__ __device__ static bool fits(const float* place) {
        return reinterpret_cast<std::uintptr_t>(place) % sizeof(float4) == 0;
    }
    __host__ __device__ static bool fits(const Bfloat16* place) {
        return reinterpret_cast<std::uintptr_t>(place) % sizeof(uint2) == 0;
    }

    // These three take an address that fits().
    __device__ static Quad load(const Bfloat16* from) {
        const uint2 all = *reinterpret_cast<const uint2*>(from);
        return {{std::bit_cast<float>(all.x << 16U), std::bit_cast<float>(all.x & ~0xFFFFU),
                 std::bit_cast<float>(all.y << 16U), std::bit_cast<float>(all.y & ~0xFFFFU)}};
    }
    __device__ static Quad load(const float* from) {
        const float4 all = *reinterpret_cast<const float4*>(from);
        return {{all.x, all.y, all.z, all.w}};
    }
    __device__ void store(float* to) const {
        *reinterpret_cast<float4*>(to) = make_float4(at[0], at[1], at[2], at[3]);
    }

    /// Loads from any address. Only the first `count` floats are read, and the others are 0.
    __device__ static Quad load(const float* from, int count) {
        if (count >= 4 && fits(from)) return load(from);
        Quad quad;
#pragma unroll
        for (int i = 0; i < 4; ++i) quad.at[i] = i < count ? from[i] : 0.0F;
        return quad;
    }
    __device__ void store(float* to, int count) const {
        if (count >= 4 && fits(to)) return store(to);
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            if (i < count) to[i] = at[i];
        }
    }

    /// The same two for an array in either precision.
    __device__ static Quad load(StoredIn from, Index first, int count) {
        if (!from.is_narrow()) return load(from.data + first, count);
        const Bfloat16* const start = from.narrow() + first;
        if (count >= 4 && fits(start)) return load(start);
        Quad quad;
#pragma unroll
        for (int i = 0; i < 4; ++i) quad.at[i] = i < count ? float{start[i]} : 0.0F;
        return quad;
    }
    __device__ void store(StoredOut to, Index first, int count) const {
        if (!to.is_narrow()) return store(to.data + first, count);
        Bfloat16* const start = to.narrow() + first;
        const uint2 all{round_pair(at[0], at[1]), round_pair(at[2], at[3])};
        if (count >= 4 && fits(start)) {
            *reinterpret_cast<uint2*>(start) = all;
            return;
        }
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            if (i < count)
                start[i].bits = static_cast<std::uint16_t>((i < 2 ? all.x : all.y) >> i % 2 * 16);
        }
    }

    __device__ Quad operator+(const Quad& other) const {
        return {
            {at[0] + other.at[0], at[1] + other.at[1], at[2] + other.at[2], at[3] + other.at[3]}};
    }

    /// Adds factor * other to the four sums, with fused multiply-adds.
    __device__ void add_product(float factor, const Quad& other) {
#pragma unroll
        for (int i = 0; i < 4; ++i) at[i] = fmaf(factor, other.at[i], at[i]);
    }
    /// The same, from the last sum to the first.
    __device__ void add_product_backward(float factor, const Quad& other) {
#pragma unroll
        for (int i = 3; i >= 0; --i) at[i] = fmaf(factor, other.at[i], at[i]);
    }
};

/// How many of `size` items remain from `first` on, but at most four.
__device__ inline int quad_count(unsigned first, unsigned size) {
    return first >= size ? 0 : size - first < 4 ? static_cast<int>(size - first) : 4;
}

}  // namespace ganglion::gpu
