#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include <ganglion/options.hpp>

#include "backend/dense_tasks.hpp"
#include "backend/device_staging.hpp"
#include "backend/image_tasks.hpp"
#include "backend/step_slot.hpp"
#include "backend/value_tasks.hpp"

namespace ganglion {

class Backend;
struct AttentionBackward;
struct AttentionForward;
struct Fold;
struct Map;
struct RoundedAttentionBackward;
struct RoundedAttentionForward;
struct RoundedProduct;
struct Task;

/// Floats in a back end's memory. Other code may offset the pointer and hand it back, but reads
/// and writes it only through the back end.
using Buffer = std::unique_ptr<float[], void (*)(float*)>;

inline Buffer no_buffer() { return {nullptr, nullptr}; }

/// Scratch memory in a back end. It grows on demand, and growing discards its contents.
class Workspace {
public:
    float* floats(Backend& backend, Index count);

private:
    Buffer buffer_ = no_buffer();
    Index capacity_ = 0;
};

/// Memory, and a kernel for each Task. Every back end gives the same bits as ReferenceBackend.
/// Calls run in order. A call may return before its work is done, but not before it has finished
/// with the host memory that it was given.
class Backend {
public:
    explicit Backend(BackendKind its_kind) : kind(its_kind) {}
    Backend(const Backend&) = delete;
    Backend& operator=(const Backend&) = delete;
    virtual ~Backend() = default;

    const BackendKind kind;

    /// The name of the SIMD target or the device.
    virtual std::string target() const = 0;
    /// The same, with what tells the device from others of its node.
    virtual std::string device_name() const { return "CPU, " + target(); }

    /// The task's operands are addresses in the back end's memory.
    virtual void run(const Task& task) = 0;
    /// The same as running the tasks in turn. They are of the kinds that chain.hpp names, and work
    /// on whole float32 arrays of one layout. So a back end may take each piece of the first one's
    /// output through all the others while it is in the cache.
    virtual void run_chain(std::span<const Task> tasks);

    /// Returns a buffer filled with zeros.
    virtual Buffer allocate(Index count) = 0;
    /// The spans are in host memory.
    virtual void upload(std::span<const float> from, float* to) = 0;
    virtual void download(const float* from, std::span<float> to) = 0;
    /// For values that no unfinished work writes. It does not wait for such work.
    virtual void download_settled(const float* from, std::span<float> to) { download(from, to); }
    /// These two rearrange values on their way. `fill` runs tasks that write an array of the host's
    /// size in the back end's memory, and `spread` runs tasks that read one.
    void download_through(std::span<float> host, const std::function<void(float*)>& fill);
    void upload_through(std::span<const float> host, const std::function<void(float*)>& spread);

    /// Whether work may continue after a call returns. MPI's messages then go through a
    /// DeviceStaging, and a step's inputs through a StepSlot.
    bool asynchronous() const { return kind == BackendKind::cuda; }
    /// Returns when all work is done.
    virtual void wait() {}
    virtual bool is_busy() { return false; }
    /// What the user should know about the speed of the tasks so far. Each note is given once.
    virtual std::optional<std::string> take_note() { return {}; }
    virtual std::unique_ptr<DeviceStaging> make_staging() { return nullptr; }
    virtual std::unique_ptr<StepSlot> make_step_slot() { return nullptr; }

private:
    Workspace transit_;
};

/// The size and the order of a matrix in the memory of that kind of back end.
Index matrix_floats(BackendKind kind, MatrixShape shape);
MatrixOrder matrix_order(BackendKind kind, MatrixShape shape);

/// What a back end needs to know about the MPI launch.
struct Surroundings {
    int node_rank = 0;
    bool cuda_aware = false;  ///< whether MPI takes pointers into a GPU's memory
};

/// `run.threads` must already be resolved to 1 or more.
std::unique_ptr<Backend> make_backend(const RunOptions& run, const Surroundings& surroundings = {});

}  // namespace ganglion
