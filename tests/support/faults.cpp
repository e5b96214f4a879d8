// A library that tests preload into the program, to plant one fault on one rank. The variable
// FAULT holds "RANK KIND COUNT": the fault strikes at that occurrence, counted from 1.

#include <dlfcn.h>
#include <hdf5.h>
#include <mpi.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <string>

namespace {

bool strikes(const std::string& kind) {
    static int seen = 0;
    const char* fault = std::getenv("FAULT");
    const char* own_rank = std::getenv("OMPI_COMM_WORLD_RANK");
    std::istringstream words(fault == nullptr ? "" : fault);
    std::string rank;
    std::string planted;
    int count = 0;
    words >> rank >> planted >> count;
    return planted == kind && rank == (own_rank == nullptr ? "0" : own_rank) && ++seen == count;
}

template <class Function>
Function* real(Function* /*replacement*/, const char* name) {
    if (strikes(std::string("kill-") + name)) std::raise(SIGKILL);
    if (strikes(std::string("signal-") + name)) std::raise(SIGUSR1);
    if (strikes(std::string("stop-") + name)) sleep(1000);
    return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

float* to_corrupt = nullptr;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" {

int MPI_Init_thread(int* argc, char*** argv, int required, int* provided) {
    return real(MPI_Init_thread, "MPI_Init_thread")(argc, argv, required, provided);
}

int MPI_Irecv(void* buffer, int count, MPI_Datatype type, int source, int tag, MPI_Comm ranks,
              MPI_Request* request) {
    if (strikes("corrupt")) to_corrupt = static_cast<float*>(buffer);
    if (strikes("throw")) return MPI_ERR_OTHER;
    return real(MPI_Irecv, "MPI_Irecv")(buffer, count, type, source, tag, ranks, request);
}

int MPI_Waitall(int count, MPI_Request* requests, MPI_Status* statuses) {
    const int code = PMPI_Waitall(count, requests, statuses);
    if (to_corrupt != nullptr) *to_corrupt += 0.25F;
    to_corrupt = nullptr;
    return code;
}

int posix_fallocate64(int file, off_t offset, off_t bytes) {
    if (strikes("full")) return ENOSPC;
    return real(posix_fallocate64, "posix_fallocate64")(file, offset, bytes);
}

herr_t H5Dwrite(hid_t dataset, hid_t type, hid_t memory, hid_t part, hid_t transfer,
                const void* values) {
    if (strikes("lose")) return 0;
    return real(H5Dwrite, "H5Dwrite")(dataset, type, memory, part, transfer, values);
}

herr_t H5Fclose(hid_t file) { return real(H5Fclose, "H5Fclose")(file); }
int fsync(int file) { return real(fsync, "fsync")(file); }
int rename(const char* from, const char* to) noexcept { return real(rename, "rename")(from, to); }
int remove(const char* path) noexcept { return real(remove, "remove")(path); }
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
