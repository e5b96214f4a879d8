#include "backend/host_memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <new>

namespace ganglion {
namespace {

constexpr std::size_t cache_line = 64;
constexpr std::size_t huge_page = std::size_t{2} << 20U;

/// What munmap needs. It is stored in the cache line before a mapped buffer.
struct Mapping {
    void* start;
    std::size_t bytes;
};

Mapping& mapping_of(float* values) {
    return *reinterpret_cast<Mapping*>(values - cache_line / sizeof(float));
}

Buffer map(std::size_t bytes) {
    // A weight and its optimiser state are read at the same offset. Starting each buffer at
    // another place in its page keeps them out of each other's cache sets.
    static std::atomic<std::size_t> buffers = 0;
    const std::size_t lead = cache_line * (1 + 21 * (buffers++ % 48));
    const std::size_t total = bytes + lead + huge_page;
    void* start = mmap(nullptr, total, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) throw std::bad_alloc();  // NOLINT(performance-no-int-to-ptr)
#ifdef MADV_HUGEPAGE
    madvise(start, total, MADV_HUGEPAGE);
#endif
    void* aligned = start;
    std::size_t room = total;
    std::align(huge_page, bytes + lead, aligned, room);
    float* values = static_cast<float*>(aligned) + lead / sizeof(float);
    // The spare room that the alignment needed would count against `ulimit -v`.
    const auto used = static_cast<std::size_t>(round_up(bytes + lead, sysconf(_SC_PAGESIZE)));
    if (room < total) munmap(start, total - room);
    if (used < room) munmap(static_cast<char*>(aligned) + used, room - used);
    mapping_of(values) = {aligned, used};
    return {values,
            [](float* mapped) { munmap(mapping_of(mapped).start, mapping_of(mapped).bytes); }};
}

}  // namespace

Buffer allocate_host(Index count) {
    const std::size_t bytes = round_up((count + host_slack) * Index{sizeof(float)}, cache_line);
    if (bytes >= huge_page / 2) return map(bytes);
    void* values = std::aligned_alloc(cache_line, bytes);
    if (values == nullptr) throw std::bad_alloc();
    std::memset(values, 0, bytes);
    return {static_cast<float*>(values), [](float* allocated) { std::free(allocated); }};
}

}  // namespace ganglion
