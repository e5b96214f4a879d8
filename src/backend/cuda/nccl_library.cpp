#include "backend/cuda/nccl_library.hpp"

#include <cstdlib>

#include "backend/cuda/runtime.hpp"
#include "backend/gpu.hpp"

namespace ganglion {
namespace gpu {
namespace {

/// Before 2.20, aborting a communicator could wait for the node's other ranks.
constexpr int oldest_nccl = 22000;

std::string nccl_version(int code) {
    return fmt::format("{}.{}.{}", code / 10000, code / 100 % 100, code % 100);
}

Nccl open_nccl() {
    const char* chosen = std::getenv("GANGLION_NCCL");
    const SharedLibrary library =
        chosen != nullptr
            ? SharedLibrary(chosen)
            : SharedLibrary("libnccl.so.2", "ncclGetVersion", GANGLION_NCCL_LIBRARIES);
    if (!library.failure.empty()) {
        throw RunError(fmt::format(
            "NCCL cannot be loaded ({}); install it, or set GANGLION_NCCL to the path of "
            "libnccl.so.2",
            library.failure));
    }
    int code = 0;
    library.find<decltype(ncclGetVersion)>("ncclGetVersion")(&code);
    if (code < oldest_nccl) {
        throw RunError(fmt::format("NCCL has version {}, and {} or later is needed",
                                   nccl_version(code), nccl_version(oldest_nccl)));
    }
    return {nccl_version(code),
            library.find<decltype(ncclGetErrorString)>("ncclGetErrorString"),
            library.find<decltype(ncclGetLastError)>("ncclGetLastError"),
            library.find<decltype(ncclGetUniqueId)>("ncclGetUniqueId"),
            library.find<decltype(ncclCommInitRankConfig)>("ncclCommInitRankConfig"),
            library.find<decltype(ncclCommGetAsyncError)>("ncclCommGetAsyncError"),
            library.find<decltype(ncclCommFinalize)>("ncclCommFinalize"),
            library.find<decltype(ncclCommDestroy)>("ncclCommDestroy"),
            library.find<decltype(ncclCommAbort)>("ncclCommAbort"),
            library.find<decltype(ncclGroupStart)>("ncclGroupStart"),
            library.find<decltype(ncclGroupEnd)>("ncclGroupEnd"),
            library.find<decltype(ncclSend)>("ncclSend"),
            library.find<decltype(ncclRecv)>("ncclRecv")};
}

}  // namespace

const Nccl& Nccl::get() {
    static const Nccl loaded = open_nccl();
    return loaded;
}

void Nccl::check(ncclResult_t result, const char* call) const {
    if (result == ncclSuccess || result == ncclInProgress) return;
    const std::string_view detail = last_error(nullptr);
    throw RunError(fmt::format("NCCL: {} failed: {}{}", call, error_string(result),
                               detail.empty() ? "" : fmt::format(" ({})", detail)));
}

}  // namespace gpu

void load_nccl() { gpu::Nccl::get(); }

std::string make_nccl_id() {
    const gpu::Nccl& nccl = gpu::Nccl::get();
    gpu::use_own_gpu();
    ncclUniqueId id{};
    nccl.check(nccl.unique_id(&id), "ncclGetUniqueId");
    return {id.internal, sizeof id.internal};
}

}  // namespace ganglion
