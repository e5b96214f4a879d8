#include "train/memory.hpp"

#include <sys/mman.h>

#include "comm/gpus.hpp"
#include "comm/node.hpp"
#include "job/validate.hpp"
#include "machine/machine.hpp"
#include "partition/ghost_windows.hpp"
#include "runtime/scheduler.hpp"

namespace ganglion {
namespace {

/// A save copies a few MiB of a tensor at a time, but always whole rows. HDF5's caches and the
/// MPI-IO library take the rest.
double save_bytes(const Graph& model) {
    Index widest_row = 0;
    for (const GraphNode& layer : model.layers)
        widest_row = std::max(widest_row, weight_count(layer) / layer.output.channels);
    return (16 << 20) + 2.0 * sizeof(float) * static_cast<double>(widest_row);
}

}  // namespace

double training_bytes(const Communicator& ranks, const Graph& graph, const RunOptions& run,
                      const TrainOptions& train, Index batch, bool traced) {
    const Placement placement = place(graph, group_size(run, ranks.size()), run);
    Seat seat = placement.seat_of(ranks.rank());
    seat.replica = 0;  // which has the most samples
    const StepGoal goal = StepGoal::training(train, batch, placement.replicas.ranks(), 0, traced);
    return schedule_bytes(
        *schedule_step(graph, placement, placement.rank_of(seat), run.backend, goal));
}

void require_training_memory(const Communicator& ranks, const Graph& model, const RunOptions& run,
                             double tensor_bytes) {
    const std::string purpose = "training this model";
    const bool on_gpu = run.backend == BackendKind::cuda;
    if (on_gpu) require_memory(ranks, run.backend, tensor_bytes, purpose);
    const Index fair_threads = share_cores(ranks).threads;
    const Index threads = run.threads > 0 ? run.threads : fair_threads;
    const double stacks = run.backend == BackendKind::openmp
                              ? static_cast<double>(threads - 1) * thread_stack_bytes()
                              : 0;
    // The save counts twice, since malloc may keep its buffers when SaveReserve is held again.
    const double save = save_bytes(model);
    const double save_in_use = std::min(save, tensor_bytes);
    require_memory(ranks, (on_gpu ? 0 : tensor_bytes) + save_in_use, purpose,
                   stacks + 2 * save - save_in_use);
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
