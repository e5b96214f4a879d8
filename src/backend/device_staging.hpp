#pragma once

#include "backend/carrier.hpp"

namespace ganglion {

/// Stages message buffers between MPI and an asynchronous back end. Call collect(), wait() and
/// deliver() in that order. Work given to the back end between those calls overlaps with the
/// copies.
class DeviceStaging {
public:
    DeviceStaging() = default;
    DeviceStaging(const DeviceStaging&) = delete;
    DeviceStaging& operator=(const DeviceStaging&) = delete;
    virtual ~DeviceStaging() = default;

    /// If MPI cannot access the back end's memory, replaces each buffer with one that it can.
    virtual void collect(Parcels& parcels) = 0;
    /// Returns once the outgoing buffers may be read, and the incoming ones written.
    virtual void wait() = 0;
    /// Makes the received data visible to the back end's later work.
    virtual void deliver() = 0;
};

}  // namespace ganglion
