#pragma once

#include <span>

namespace ganglion {

/// Takes messages to and from a back end whose work runs behind the caller's. Its three calls come
/// in this order, and the work that is given to the back end between them overlaps with theirs.
class DeviceStaging {
public:
    using Parcels = std::span<std::span<float>>;

    DeviceStaging() = default;
    DeviceStaging(const DeviceStaging&) = delete;
    DeviceStaging& operator=(const DeviceStaging&) = delete;
    virtual ~DeviceStaging() = default;

    /// Where MPI cannot reach the back end's memory, each parcel is replaced by one that it can.
    virtual void collect(Parcels outgoing, Parcels incoming) = 0;
    /// Returns once the outgoing parcels may be read, and the incoming ones written.
    virtual void wait() = 0;
    /// The back end's later work sees what has come in.
    virtual void deliver() = 0;
};

}  // namespace ganglion
