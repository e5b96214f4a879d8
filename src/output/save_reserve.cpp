#include "output/save_reserve.hpp"

#include <sys/mman.h>

#include "partition/ghost_windows.hpp"

namespace ganglion {

/// A save copies a few MiB of a tensor at a time, but always whole rows. HDF5's caches and the
/// MPI-IO library take the rest.
double save_bytes(const Graph& model) {
    Index widest_row = 0;
    for (const GraphNode& layer : model.layers)
        widest_row = std::max(widest_row, weight_count(layer) / layer.output.channels);
    return (16 << 20) + 2.0 * sizeof(float) * static_cast<double>(widest_row);
}

SaveReserve::SaveReserve(const Graph& model)
    : bytes_(static_cast<std::size_t>(save_bytes(model))) {}

void SaveReserve::hold() {
    if (start_ != nullptr) return;
    // If this fails, an earlier save has left its buffers with malloc, where the next finds them.
    void* start = mmap(nullptr, bytes_, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start != MAP_FAILED) start_ = start;  // NOLINT(performance-no-int-to-ptr)
}

void SaveReserve::release() {
    if (start_ != nullptr) munmap(start_, bytes_);
    start_ = nullptr;
}

}  // namespace ganglion
