#pragma once

// What streams.cpp and graphs.cpp share.

#include <deque>

#include "tests/support/emulator/emulator.hpp"

// NOLINTBEGIN(readability-identifier-naming)

/// Launches and copies, with the arguments that they had when they were captured.
struct CUgraph_st {
    std::vector<std::function<void()>> nodes;
    int launches = 0;
};

struct CUstream_st {
    std::deque<std::function<void()>> waiting;
    std::size_t done = 0;
    int device = 0;

    std::size_t given() const { return done + waiting.size(); }
    void run_until(std::size_t count);
};

// NOLINTEND(readability-identifier-naming)

namespace emulator {

struct Capture {
    cudaStream_t stream = nullptr;  ///< null between captures
    CUgraph_st graph{};
    cudaError_t fault = cudaSuccess;  ///< what ending it will return

    /// Spoils the capture, and returns `error`.
    cudaError_t refuse(cudaError_t error) {
        fault = cudaErrorStreamCaptureInvalidated;
        return error;
    }
};

/// This thread's.
Capture& capture();

}  // namespace emulator
