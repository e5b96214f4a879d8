#pragma once

// What streams.cpp and graphs.cpp share.

#include <deque>

#include "tests/support/emulator/emulator.hpp"

namespace emulator {

/// One of three things: plain work, a wait for the first steps of another stream, or a group.
struct Step {
    std::function<void()> work{};
    cudaStream_t awaited = nullptr;
    std::size_t count = 0;
    std::function<Attempt()> begin{};
    Attempt attempt{};  ///< once the group has begun
};

/// Its steps wait for each other through the streams that they were captured from.
struct Branch {
    cudaStream_t source;
    std::vector<Step> steps{};
    std::size_t joined = 0;  ///< how many of them the first branch waits for
};

cudaStream_t new_stream();

}  // namespace emulator

// NOLINTBEGIN(readability-identifier-naming)

/// Steps, with the arguments that they had when they were captured.
struct CUgraph_st {
    std::vector<emulator::Branch> branches;
    int launches = 0;
};

struct CUstream_st {
    std::deque<emulator::Step> waiting;
    std::size_t done = 0;
    std::size_t groups_end = 0;  ///< the count of steps up to its last group
    int device = 0;

    std::size_t given() const { return done + waiting.size(); }
    void add(emulator::Step step);
    /// Returns false if it has to wait for another process before `count` steps are done.
    bool advance(std::size_t count);
};

// NOLINTEND(readability-identifier-naming)

namespace emulator {

struct Capture {
    CUgraph_st graph{};               ///< it has no branch between captures
    cudaError_t fault = cudaSuccess;  ///< what ending it will return
    int serial = 0;

    bool is_open() const { return !graph.branches.empty(); }
    /// Null unless the stream has joined the capture.
    Branch* branch_of(cudaStream_t stream) {
        for (Branch& branch : graph.branches) {
            if (branch.source == stream) return &branch;
        }
        return nullptr;
    }
    /// Spoils the capture, and returns `error`.
    cudaError_t refuse(cudaError_t error) {
        fault = cudaErrorStreamCaptureInvalidated;
        return error;
    }
};

/// This thread's.
Capture& capture();

}  // namespace emulator
