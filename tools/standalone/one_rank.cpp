// Stands in for MPI, with one rank, and for the readers of data files.

#include <cstring>

#include <ganglion/context.hpp>
#include <ganglion/error.hpp>

#include "data/files.hpp"
#include "partition/hops.hpp"

namespace ganglion {

Communicator::Communicator(MPI_Comm /*ranks*/) : rank_(0), size_(1) {}

Traffic Communicator::traffic() const { return {}; }
Communicator Communicator::node() const { return *this; }
Communicator Communicator::subgroup(int /*colour*/) const { return *this; }
Index Communicator::message_limit() const { return message_bytes; }
void Communicator::require_same(const std::string& /*activity*/) const {}
Index Communicator::sum(Index value) const { return value; }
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

Dataset load_files(const DataFiles& files, const Expectation& /*expected*/) {
    throw InputError(files.x.string() + " cannot be read by this program; set data.synthetic");
}

}  // namespace ganglion
