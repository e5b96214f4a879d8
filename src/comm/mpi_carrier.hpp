#pragma once

#include <ganglion/communicator.hpp>

#include "backend/backend.hpp"
#include "backend/carrier.hpp"

namespace ganglion {

/// Collective. Carries messages through the ranks' own transport, which is usually MPI.
std::unique_ptr<Carrier> make_mpi_carrier(const Communicator& ranks, Backend& backend);

}  // namespace ganglion
