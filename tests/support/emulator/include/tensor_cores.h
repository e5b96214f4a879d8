#pragma once

// Models of the PTX instructions in backend/cuda/bfloat16/instructions.cuh.

#include <cstdint>

namespace emulator {

// All 32 threads of a warp must make these two calls together.
void ldmatrix(unsigned (&pairs)[4], unsigned row_address, bool transposed);
void mma(float (&sums)[4], const unsigned (&left)[4], unsigned right_first, unsigned right_second);

/// One thread's part of a `wgmma`. It reads shared memory and changes the sums only when the thread
/// waits for it, which is the latest that a GPU may.
struct GroupProduct {
    float* sums;
    int columns;
    std::uint64_t left;
    std::uint64_t right;
    bool left_transposed;
    bool right_transposed;
};

void wgmma(const GroupProduct& product);
void wgmma_commit();
void wgmma_wait(int pending);

}  // namespace emulator
