// Replaces nccl_library.cpp and nccl_carrier.cpp in a build without NCCL's header.

#include <ganglion/error.hpp>

#include "backend/gpu.hpp"

namespace ganglion {
namespace {

[[noreturn]] void refuse_nccl() {
    throw RunError("this build has no support for NCCL, because nccl.h was not found");
}

}  // namespace

void load_nccl() { refuse_nccl(); }

std::string make_nccl_id() { refuse_nccl(); }

std::unique_ptr<Carrier> make_nccl_carrier(Backend& /*backend*/, const NcclMember& /*member*/) {
    refuse_nccl();
}

}  // namespace ganglion
