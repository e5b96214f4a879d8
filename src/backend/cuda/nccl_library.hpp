#pragma once

#include <nccl.h>

#include "backend/cuda/shared_library.hpp"

namespace ganglion::gpu {

/// The functions of NCCL that Ganglion calls. None of them adds numbers, because NCCL's sums have
/// an order of their own.
struct Nccl {
    /// Loads the library at the first call. Throws a RunError if it is missing or too old.
    static const Nccl& get();

    /// Throws a RunError unless the call has succeeded or is in progress.
    void check(ncclResult_t result, const char* call) const;

    std::string version;
    decltype(ncclGetErrorString)* error_string;
    decltype(ncclGetLastError)* last_error;
    decltype(ncclGetUniqueId)* unique_id;
    decltype(ncclCommInitRankConfig)* init;
    decltype(ncclCommGetAsyncError)* state;
    decltype(ncclCommFinalize)* finalize;
    decltype(ncclCommDestroy)* destroy;
    decltype(ncclCommAbort)* abort;
    decltype(ncclGroupStart)* start_group;
    decltype(ncclGroupEnd)* end_group;
    decltype(ncclSend)* send;
    decltype(ncclRecv)* receive;
};

}  // namespace ganglion::gpu
