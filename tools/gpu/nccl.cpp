// Calls the real NCCL on one GPU, whose only rank sends to itself.

#include <numeric>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "backend/cuda/runtime.hpp"
#include "backend/gpu.hpp"
#include "backend/task.hpp"
#include "comm/transport.hpp"
#include "tools/gpu/checks.hpp"

namespace ganglion::gpu_check {

void count_gpus() {
    int count = 0;
    gpu::check(cudaGetDeviceCount(&count), "cudaGetDeviceCount");
    fmt::print("{}\n", count);
}

void send_to_self(Index floats) {
    const Communicator ranks(one_rank_transport());
    const auto gpu = make_backend({.backend = BackendKind::cuda});
    const auto carrier = make_nccl_carrier(
        *gpu, {make_nccl_id(), 0, 1, 60,
               [&](const std::function<bool()>& is_done) { ranks.await(is_done, "its GPU"); }});
    const std::unique_ptr<StepSlot> slot = gpu->make_step_slot();
    const Buffer held = gpu->allocate(floats);
    const Buffer arrived = gpu->allocate(floats);
    std::vector<float> values(floats);
    std::iota(values.begin(), values.end(), 0.0F);
    gpu->upload(values, held.get());

    // Two messages, the second of which is not aligned.
    Parcels parcels;
    for (const Range bytes : {Range{0, 6}, Range{6, floats * Index{sizeof(float)}}}) {
        const auto part_of = [&](const Buffer& buffer) {
            const std::span all = std::as_writable_bytes(std::span(buffer.get(), floats));
            return Parcel{0, all.subspan(bytes.begin, bytes.size())};
        };
        parcels.sends.push_back(part_of(held));
        parcels.receives.push_back(part_of(arrived));
    }
    const auto double_them = [&] {
        const auto all_of = [&](const Buffer& buffer) {
            return Strided{buffer.get(), {1, floats, 1, 1}, {0, 1, 0, 0}};
        };
        carrier->start(0, parcels);
        carrier->finish(0);
        gpu->run(AddValues{all_of(held), all_of(arrived), all_of(held)});
    };
    carrier->try_out(parcels);
    double_them();
    slot->capture(double_them);
    slot->replay();
    slot->replay();
    double_them();

    std::vector<float> found(floats);
    gpu->download(held.get(), found);
    for (float& value : values) value *= 16;
    if (found != values) throw RunError("NCCL has delivered wrong bytes");
    fmt::print("the same bytes {}, in a stream and in a graph\n", carrier->description());
}

}  // namespace ganglion::gpu_check
