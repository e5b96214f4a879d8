// A library that tests preload into the program, to plant one fault on one rank. The variable
// FAULT holds "RANK KIND COUNT". The fault strikes at that occurrence, counted from 1, or at every
// occurrence if COUNT is 0. The kinds are:
//
//   kill-CALL, signal-CALL, stop-CALL   SIGKILL, SIGUSR1 or a long sleep, before that call
//   corrupt, throw                      a message arrives altered, or MPI_Irecv fails
//   full, lose                          the disk is full, and says so or silently drops a write
//   no-fallocate                        the file system has no fallocate, like NFS 3
//   local-flock                         flock cannot see the other job, like GPFS between nodes
//   cached-absence                      a name that was once absent stays so, like an NFS client

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <hdf5.h>
#include <mpi.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <set>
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
    return planted == kind && rank == (own_rank == nullptr ? "0" : own_rank) &&
           (count == 0 || ++seen == count);
}

template <class Function>
Function* real(Function* /*replacement*/, const char* name) {
    if (strikes(std::string("kill-") + name)) std::raise(SIGKILL);
    if (strikes(std::string("signal-") + name)) std::raise(SIGUSR1);
    if (strikes(std::string("stop-") + name)) sleep(1000);
    return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

/// Only relative paths are on the mock NFS, since MPI's own threads use absolute ones.
bool seems_absent(const char* path) {
    if (path[0] == '/' || !strikes("cached-absence")) return false;
    static std::set<std::string> absent;
    if (access(path, F_OK) != 0) absent.insert(path);
    errno = ENOENT;
    return absent.contains(path);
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
    // glibc then reads a byte of each block that the file has, before it writes one.
    char byte = 0;
    if (strikes("no-fallocate") && lseek(file, 0, SEEK_END) > 0 && pread(file, &byte, 1, 0) < 0)
        return errno;
    return real(posix_fallocate64, "posix_fallocate64")(file, offset, bytes);
}

int flock(int file, int operation) noexcept {
    if (strikes("local-flock")) return 0;
    return reinterpret_cast<int (*)(int, int)>(dlsym(RTLD_NEXT, "flock"))(file, operation);
}

// The standard library looks at a folder with these. They are named for the linker, because the
// headers rename them in a build with 64-bit file offsets.
int planted_stat(const char* path, struct stat* status) asm("stat");
int planted_stat(const char* path, struct stat* status) {
    return seems_absent(path) ? -1 : real(planted_stat, "stat")(path, status);
}

int planted_openat(int folder, const char* path, int flags, mode_t mode) asm("openat");
int planted_openat(int folder, const char* path, int flags, mode_t mode) {
    if (folder == AT_FDCWD && (flags & O_DIRECTORY) != 0 && seems_absent(path)) return -1;
    return real(planted_openat, "openat")(folder, path, flags, mode);
}

DIR* opendir(const char* path) {
    return seems_absent(path) ? nullptr : real(opendir, "opendir")(path);
}

herr_t H5Dwrite(hid_t dataset, hid_t type, hid_t memory, hid_t part, hid_t transfer,
                const void* values) {
    if (strikes("lose")) return 0;
    return real(H5Dwrite, "H5Dwrite")(dataset, type, memory, part, transfer, values);
}

herr_t H5Fclose(hid_t file) { return real(H5Fclose, "H5Fclose")(file); }
int fsync(int file) { return real(fsync, "fsync")(file); }
int rename(const char* from, const char* to) noexcept { return real(rename, "rename")(from, to); }

int renameat(int from_folder, const char* from, int to_folder, const char* to) noexcept {
    return real(renameat, "renameat")(from_folder, from, to_folder, to);
}

int unlinkat(int folder, const char* name, int flags) noexcept {
    return real(unlinkat, "unlinkat")(folder, name, flags);
}
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
