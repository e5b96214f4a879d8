// Makes MPI CUDA-aware on request, for the three calls that Messages makes. Like the real thing, it
// waits for no stream. It also lets the GPU go on with NCCL's messages while the host waits in MPI.

#include <mpi.h>

#include <map>

#include "tests/support/emulator/emulator.hpp"

namespace {

struct Parcel {
    void* destination;  ///< null for one that is sent
    std::vector<char> bytes;
};

std::multimap<MPI_Request, Parcel> parcels;

bool on_device(const void* place) {
    return emulator::settings().cuda_aware && emulator::is_device_memory(place);
}

void run_gpu_until(MPI_Request request) {
    int is_done = 0;
    do {
        PMPI_Request_get_status(request, &is_done, MPI_STATUS_IGNORE);
    } while (is_done == 0 && emulator::move_groups_on());
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

int MPI_Isend(const void* from, int count, MPI_Datatype type, int peer, int tag, MPI_Comm ranks,
              MPI_Request* request) {
    if (!on_device(from)) return PMPI_Isend(from, count, type, peer, tag, ranks, request);
    const emulator::Opening opening({from});
    Parcel parcel{nullptr,
                  {static_cast<const char*>(from), static_cast<const char*>(from) + count}};
    const int code = PMPI_Isend(parcel.bytes.data(), count, type, peer, tag, ranks, request);
    parcels.emplace(*request, std::move(parcel));
    return code;
}

int MPI_Irecv(void* to, int count, MPI_Datatype type, int peer, int tag, MPI_Comm ranks,
              MPI_Request* request) {
    if (!on_device(to)) return PMPI_Irecv(to, count, type, peer, tag, ranks, request);
    Parcel parcel{to, std::vector<char>(count)};
    const int code = PMPI_Irecv(parcel.bytes.data(), count, type, peer, tag, ranks, request);
    parcels.emplace(*request, std::move(parcel));
    return code;
}

int MPI_Request_get_status(MPI_Request request, int* is_done, MPI_Status* status) {
    const int code = PMPI_Request_get_status(request, is_done, status);
    if (*is_done == 0) emulator::move_groups_on();
    return code;
}

int MPI_Wait(MPI_Request* request, MPI_Status* status) {
    run_gpu_until(*request);
    return PMPI_Wait(request, status);
}

int MPI_Waitall(int count, MPI_Request* requests, MPI_Status* statuses) {
    const std::vector<MPI_Request> awaited(requests, requests + count);
    for (MPI_Request request : awaited) run_gpu_until(request);
    const int code = PMPI_Waitall(count, requests, statuses);
    for (MPI_Request request : awaited) {
        const auto node = parcels.extract(request);
        if (node.empty() || node.mapped().destination == nullptr) continue;
        const auto& [destination, bytes] = node.mapped();
        const emulator::Opening opening({destination});
        std::memcpy(destination, bytes.data(), bytes.size());
    }
    return code;
}

// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
