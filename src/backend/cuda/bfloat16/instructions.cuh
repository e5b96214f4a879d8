#pragma once

// The PTX instructions of the bfloat16 kernels. The branches without PTX are for the emulator,
// which models each of them. Shared memory is named by its 32-bit addresses.

#include "backend/cuda/async_copy.cuh"
#include "backend/cuda/quad.cuh"

namespace ganglion::gpu {

constexpr int warp_size = 32;

__device__ __forceinline__ unsigned shared_address(const void* place) {
    return static_cast<unsigned>(__cvta_generic_to_shared(place));
}

template <class Value>
__device__ __forceinline__ Value* shared_at(unsigned address) {
    return static_cast<Value*>(__cvta_shared_to_generic(address));
}

/// Starts to copy the first `count` of 8 values, and fills the places of the others with zeros.
/// Both addresses are aligned to 16 bytes.
__device__ __forceinline__ void start_chunk_copy(unsigned to, const Bfloat16* from, int count) {
#ifdef __CUDA_ARCH__
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :
                 : "r"(to), "l"(from), "r"(2 * count)
                 : "memory");
#else
    __pipeline_memcpy_async(shared_at<void>(to), from, 16, 16 - 2 * count);
#endif
}

/// A thread's part of 16 rows and 8 columns of sums: columns 2 * (lane % 4) and the next, of row
/// lane / 4, and then of the row 8 below.
using Fragment = float[4];

/// Loads four matrices of 8 x 8 values for a warp. Each lane gives the address of one of their
/// rows.
template <bool Transposed>
__device__ __forceinline__ void load_matrices(unsigned (&pairs)[4], unsigned row) {
#ifdef __CUDA_ARCH__
    if constexpr (Transposed) {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                     : "r"(row)
                     : "memory");
    } else {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
                     : "r"(row)
                     : "memory");
    }
#elif !defined(__CUDACC__)
    emulator::ldmatrix(pairs, row, Transposed);
#endif
}

/// One instruction of a warp's tensor core, for 16 rows, 8 columns and 16 terms.
__device__ __forceinline__ void multiply_fragments(Fragment& sums, const unsigned (&left)[4],
                                                   unsigned right_first, unsigned right_second) {
#ifdef __CUDA_ARCH__
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right_first),
          "r"(right_second));
#elif !defined(__CUDACC__)
    emulator::mma(sums, left, right_first, right_second);
#endif
}

// Hopper can also multiply with a group of four warps, straight from shared memory, while they go
// on with other work. In code for any other GPU, these functions do nothing.

#define GANGLION_FRAGMENT(i) "+f"(sums[i][0]), "+f"(sums[i][1]), "+f"(sums[i][2]), "+f"(sums[i][3])
#define GANGLION_FRAGMENTS(i)                                                     \
    GANGLION_FRAGMENT(i), GANGLION_FRAGMENT((i) + 1), GANGLION_FRAGMENT((i) + 2), \
        GANGLION_FRAGMENT((i) + 3)

/// Starts one instruction for 64 rows, 8 * `Count` columns and 16 terms. Each warp has 16 rows.
template <bool LeftAcross, bool RightAcross, int Count>
__device__ __forceinline__ void start_group_product([[maybe_unused]] Fragment (&sums)[Count],
                                                    [[maybe_unused]] std::uint64_t left,
                                                    [[maybe_unused]] std::uint64_t right) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    if constexpr (Count == 8) {
        asm volatile(
            "wgmma.mma_async.sync.aligned.m64n64k16.f32.bf16.bf16 {"
            "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "
            "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
            "}, %32, %33, 1, 1, 1, %34, %35;"
            : GANGLION_FRAGMENTS(0), GANGLION_FRAGMENTS(4)
            : "l"(left), "l"(right), "n"(int{LeftAcross}), "n"(int{RightAcross}));
    } else {
        asm volatile(
            "wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16.bf16 {"
            "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, "
            "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, "
            "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, "
            "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
            "}, %64, %65, 1, 1, 1, %66, %67;"
            : GANGLION_FRAGMENTS(0), GANGLION_FRAGMENTS(4), GANGLION_FRAGMENTS(8),
              GANGLION_FRAGMENTS(12)
            : "l"(left), "l"(right), "n"(int{LeftAcross}), "n"(int{RightAcross}));
    }
#elif !defined(__CUDACC__)
    emulator::wgmma({&sums[0][0], 8 * Count, left, right, LeftAcross, RightAcross});
#endif
}

/// Keeps the compiler from moving a use of the sums past this point.
template <int Count>
__device__ __forceinline__ void pin([[maybe_unused]] Fragment (&sums)[Count]) {
#ifdef __CUDA_ARCH__
#pragma unroll
    for (int i = 0; i < Count; ++i) asm volatile("" : GANGLION_FRAGMENT(i) : : "memory");
#endif
}

#undef GANGLION_FRAGMENTS
#undef GANGLION_FRAGMENT

/// Lets group products read what this thread has stored in shared memory, after the next barrier.
__device__ __forceinline__ void publish_to_groups() {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
}

__device__ __forceinline__ void begin_group_products() {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#endif
}

/// Makes a batch of the products since begin_group_products().
__device__ __forceinline__ void end_group_products() {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
#elif !defined(__CUDACC__)
    emulator::wgmma_commit();
#endif
}

/// Waits for all batches but the latest `Pending`.
template <int Pending>
__device__ __forceinline__ void wait_for_group_products() {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
    asm volatile("wgmma.wait_group.sync.aligned %0;" : : "n"(Pending) : "memory");
#elif !defined(__CUDACC__)
    emulator::wgmma_wait(Pending);
#endif
}

}  // namespace ganglion::gpu
