// Stands in for MPI and for the OpenMP back end, so that the real layers and the real step build
// with nothing but a compiler. There is one rank.

#include <cstring>

#include <ganglion/context.hpp>
#include <ganglion/error.hpp>

#include "backend/gpu.hpp"
#include "backend/reference/reference_backend.hpp"

namespace ganglion {

Communicator::Communicator(MPI_Comm /*ranks*/) : rank_(0), size_(1) {}

Traffic Communicator::traffic() const { return {}; }
Communicator Communicator::node() const { return *this; }
Index Communicator::max(Index value) const { return value; }
void Communicator::sum(std::span<std::uint64_t> /*values*/) const {}
void Communicator::agree(const std::function<void()>& work) const { work(); }

void Communicator::all_gather_bytes(const void* value, int bytes, void* all) const {
    std::memcpy(all, value, bytes);
}

void Messages::send(int /*peer*/, std::span<const std::byte> /*bytes*/, int /*tag*/) {
    throw RunError("there is no other rank to send to");
}

void Messages::receive(int /*peer*/, std::span<std::byte> /*bytes*/, int /*tag*/) {
    throw RunError("there is no other rank to receive from");
}

void Messages::wait() {}

struct Context::Environment {};

Context::Context(MPI_Comm ranks) : communicator_(ranks) {}
Context::~Context() = default;

std::unique_ptr<Backend> make_backend(const RunOptions& run, const Surroundings& surroundings) {
    if (run.backend == BackendKind::cuda) return make_cuda_backend(run.math, surroundings);
    return std::make_unique<ReferenceBackend>();
}

}  // namespace ganglion
