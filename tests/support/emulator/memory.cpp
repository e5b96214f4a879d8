// Each device buffer has pages of its own, which are closed to the host. It ends at a guard, apart
// from the few bytes that align it.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "tests/support/emulator/emulator.hpp"

namespace emulator {

struct Allocation {
    char* pages;
    std::size_t page_bytes;
    char* begin;
    char* end;

    void protect(int access) const { mprotect(pages, page_bytes, access); }
};

namespace {

constexpr std::size_t guard = std::size_t{1} << 20U;
const std::size_t page = sysconf(_SC_PAGESIZE);

std::map<const void*, Allocation, std::greater<>> allocations;  // by their first byte
std::map<const void*, std::vector<char>, std::greater<>> pinned;
std::size_t bytes_in_use = 0;

const char* bytes_at(const void* place) { return static_cast<const char*>(place); }

const Allocation* find(const void* place, std::size_t bytes = 0) {
    const auto found = allocations.lower_bound(place);
    return found != allocations.end() && bytes_at(place) + bytes <= found->second.end
               ? &found->second
               : nullptr;
}

bool is_pinned(const void* place, std::size_t bytes) {
    const auto found = pinned.lower_bound(place);
    return found != pinned.end() &&
           bytes_at(place) + bytes <= found->second.data() + found->second.size();
}

/// Whether a word points to resident host memory. Low addresses do not count, since a size or a
/// pair of floats can look like one. Nor does memory that is only reserved, since AddressSanitizer
/// reserves terabytes of it.
/// GCC 12's __builtin_clear_padding misses padding that follows a long array, and such padding may
/// hold the upper half of an old pointer. Together with a small number beside it, that looks like
/// an address. So a word whose lower half is small does not count.
bool is_host_memory(const void* place) {
    const auto address = reinterpret_cast<std::uintptr_t>(place);
    unsigned char resident = 0;
    return address > std::uintptr_t{1} << 46U && static_cast<std::uint32_t>(address) >= page &&
           mincore(const_cast<char*>(bytes_at(place) - address % page), 1, &resident) == 0 &&
           (resident & 1U) != 0;
}

bool is_poison(const char* begin, const char* end) {
    return std::all_of(begin, end, [](char byte) { return byte == static_cast<char>(poison); });
}

}  // namespace

bool is_device_memory(const void* place, std::size_t bytes) {
    return find(place, bytes) != nullptr;
}

Opening::Opening(std::vector<const void*> words) {
    std::sort(words.begin(), words.end());
    for (const void* word : words) {
        const Allocation* found = find(word);
        if (found == nullptr && is_host_memory(word))
            fail("a kernel was given a pointer to the host's memory, or outside any buffer");
        if (found == nullptr || (!opened_.empty() && opened_.back() == found)) continue;
        found->protect(PROT_READ | PROT_WRITE);
        opened_.push_back(found);
    }
}

Opening::~Opening() {
    for (const Allocation* each : opened_) {
        if (!is_poison(each->pages, each->begin) ||
            !is_poison(each->end, each->pages + each->page_bytes))
            fail("a kernel wrote outside a buffer");
        each->protect(PROT_NONE);
    }
}

}  // namespace emulator

// NOLINTBEGIN(readability-identifier-naming)

using namespace emulator;

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
    *total = settings().bytes;
    *free = *total - bytes_in_use;
    return status();
}

cudaError_t cudaMalloc(void** memory, std::size_t bytes) {
    if (const cudaError_t error = forbid_in_capture()) return error;
    ++counts().allocations;
    if (bytes > settings().bytes - bytes_in_use) return cudaErrorMemoryAllocation;
    const std::size_t aligned = (bytes + 15) / 16 * 16;
    const std::size_t page_bytes = (aligned + page - 1) / page * page;
    void* start =
        mmap(nullptr, page_bytes + 2 * guard, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) return cudaErrorMemoryAllocation;  // NOLINT(performance-no-int-to-ptr)
    char* const pages = static_cast<char*>(start) + guard;
    char* const begin = pages + page_bytes - aligned;
    const Allocation& made = allocations[begin] = {pages, page_bytes, begin, begin + bytes};
    made.protect(PROT_READ | PROT_WRITE);
    std::memset(pages, poison, page_bytes);
    made.protect(PROT_NONE);
    bytes_in_use += bytes;
    *memory = begin;
    return status();
}

cudaError_t cudaFree(void* memory) {
    if (const cudaError_t error = forbid_in_capture()) return error;
    cudaDeviceSynchronize();
    const Allocation freed = allocations.at(memory);
    munmap(freed.pages - guard, freed.page_bytes + 2 * guard);
    bytes_in_use -= freed.end - freed.begin;
    allocations.erase(memory);
    return status();
}

cudaError_t cudaMallocHost(void** memory, std::size_t bytes) {
    if (const cudaError_t error = forbid_in_capture()) return error;
    ++counts().allocations;
    std::vector<char> made(bytes, static_cast<char>(poison));
    *memory = made.data();
    pinned[*memory] = std::move(made);
    return status();
}

cudaError_t cudaFreeHost(void* memory) {
    if (const cudaError_t error = forbid_in_capture()) return error;
    return pinned.erase(memory) == 1 ? status() : cudaErrorInvalidValue;
}

cudaError_t cudaMemsetAsync(void* memory, int value, std::size_t bytes, cudaStream_t stream) {
    if (find(memory, bytes) == nullptr) return cudaErrorInvalidValue;
    return enqueue(stream, [=] {
        const Opening opening({memory});
        std::memset(memory, value, bytes);
    });
}

/// CUDA also takes host memory that is not pinned, but then the copy overlaps with nothing.
cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind way,
                            cudaStream_t stream) {
    const void* device = way == cudaMemcpyHostToDevice ? to : from;
    if (find(device, bytes) == nullptr || !is_pinned(device == to ? from : to, bytes))
        return cudaErrorInvalidValue;
    const auto copy = [=] {
        const Opening opening({device});
        std::memcpy(to, from, bytes);
    };
    return enqueue(stream, copy, device == to ? &Counts::uploads : &Counts::downloads);
}

// NOLINTEND(readability-identifier-naming)
