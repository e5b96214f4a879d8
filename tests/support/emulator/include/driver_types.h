#pragma once

// The status codes and handles of CUDA's runtime.

// NOLINTBEGIN(readability-identifier-naming)

enum cudaError_t {
    cudaSuccess,
    cudaErrorInvalidValue,
    cudaErrorMemoryAllocation,
    cudaErrorInvalidConfiguration,
    cudaErrorNoDevice,
    cudaErrorIllegalState,
    cudaErrorStreamCaptureUnsupported,
    cudaErrorStreamCaptureInvalidated,
    cudaErrorStreamCaptureUnjoined,
    cudaErrorStreamCaptureIsolation,
    cudaErrorCapturedEvent,
    cudaErrorNotReady,
    cudaErrorLaunchFailure
};

enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost };

enum cudaStreamCaptureMode { cudaStreamCaptureModeThreadLocal };

constexpr unsigned cudaStreamNonBlocking = 1;
constexpr unsigned cudaGraphInstantiateFlagUseNodePriority = 8;
constexpr unsigned cudaEventDisableTiming = 2;

using cudaStream_t = struct CUstream_st*;
using cudaEvent_t = struct CUevent_st*;
using cudaGraph_t = struct CUgraph_st*;
using cudaGraphExec_t = struct CUgraphExec_st*;

// NOLINTEND(readability-identifier-naming)
