// Attention's plain loops on a GPU's ordinary cores, and the trial that compares the fast kernels
// with them.

#include <cstring>

#include "backend/cuda/bfloat16/awkward_values.cuh"
#include "backend/cuda/bfloat16/tensor_cores.hpp"
#include "backend/cuda/launch.cuh"
#include "backend/rounded_attention_loops.hpp"

namespace ganglion::gpu {
namespace {

enum class PlainPass { forward, queries, keys };

/// A worker has its own room, and takes one token after another.
template <PlainPass Pass>
struct PlainWorker {
    RoundedAttentionBackward task;
    Index count;
    Index workers;
    Divider<std::uint64_t> tokens;
    float* rooms;

    __device__ void operator()(Index worker) const {
        const AttentionRoom room(rooms + worker * AttentionRoom::floats(task.size));
        for (Index i = worker; i < count; i += workers) {
            auto rest = static_cast<std::uint64_t>(i);
            const auto token = static_cast<Index>(tokens.take(rest));
            const auto unit = static_cast<Index>(rest);
            if constexpr (Pass == PlainPass::forward) attend(task, unit, token, room);
            if constexpr (Pass == PlainPass::queries) find_query_gradient(task, unit, token, room);
            if constexpr (Pass == PlainPass::keys) find_key_gradient(task, unit, token, room);
        }
    }
};

template <PlainPass Pass>
void run_plain_pass(Device& device, const RoundedAttentionBackward& task, Index units) {
    const Index count = units * task.tokens();
    const Index workers = std::min(count, 512 * device.processors);
    float* const rooms = device.scratch.floats(workers * AttentionRoom::floats(task.size));
    for_each(device, "attention on ordinary cores", workers,
             PlainWorker<Pass>{task, count, workers, task.tokens(), rooms});
}

/// `heads` arrays of [size][tokens]. Each token of each is a line.
Buffer awkward_heads(const Device& device, Index heads, Index size, Index tokens,
                     AwkwardValues values) {
    Buffer buffer = device_floats(floats_for(heads * size * tokens, Precision::bfloat16));
    auto* const to = reinterpret_cast<Bfloat16*>(buffer.get());
    const Digits digits(tokens, size, heads);
    for_each(device, "the heads of a trial", heads * size * tokens, [=] __device__(Index i) {
        const Position p = digits(i);
        to[i] = values(p[2] * tokens + p[0], p[1]);
    });
    return buffer;
}

}  // namespace

void find_shifts(const Device& device, const RoundedAttentionBackward& task) {
    const Divider<std::uint64_t> tokens(task.tokens());
    for_each(device, "the shifts of attention's gradients", task.heads() * task.tokens(),
             [=] __device__(Index i) {
                 auto head = static_cast<std::uint64_t>(i);
                 const auto token = static_cast<Index>(tokens.take(head));
                 task.find_shift(static_cast<Index>(head), token);
             });
}

void attend_on_ordinary_cores(Device& device, const RoundedAttentionBackward& task) {
    if (task.gradient == nullptr)
        return run_plain_pass<PlainPass::forward>(device, task, task.heads());
    find_shifts(device, task);
    run_plain_pass<PlainPass::queries>(device, task, task.heads());
    run_plain_pass<PlainPass::keys>(device, task, task.groups);
}

bool attention_passes_trial(Backend& backend, Device& device,
                            const RoundedAttentionBackward& like) {
    RoundedAttentionBackward task = like;
    task.groups = task.samples = 1;
    // With a cache, a few blocks of earlier keys stand for any number.
    const std::int32_t earlier = like.key_stride == like.tokens() ? 0 : 2 * key_block + 8;
    const Sequence only{0, static_cast<std::int32_t>(task.length), earlier, 0};
    task.key_stride = earlier + task.length;
    const Buffer table = device_floats(task.length * Index{sizeof(Sequence) / sizeof(float)});
    auto* const sequences = reinterpret_cast<Sequence*>(table.get());
    for_each(device, "the sequence of a trial", task.length,
             [=] __device__(Index i) { sequences[i] = only; });
    task.sequences = sequences;
    const auto awkward = [&](Index heads, Index tokens, std::uint64_t seed) {
        return awkward_heads(device, heads, task.size, tokens,
                             {{seed, Purpose::weight}, seed == 0, false});
    };
    const auto values_in = [](float* floats) { return reinterpret_cast<Bfloat16*>(floats); };
    const Buffer keys = awkward(2, task.key_stride, 0);
    const Buffer queries = awkward(task.heads(), task.length, 1);
    const Buffer deltas = awkward(task.heads(), task.length, 2);
    task.keys = values_in(keys.get());
    task.qkv = values_in(queries.get());
    task.delta = values_in(deltas.get());

    // All results lie in one buffer: the numbers of the queries, the output and the gradient.
    const Index numbers = round_up(task.heads() * task.length, 4);
    const Index head_floats = round_up(task.size * task.length, 8) / 2;
    const auto results_of = [&](auto compute) {
        std::vector<float> results(3 * numbers + (2 * task.heads() + 2) * head_floats);
        const Buffer room = backend.allocate(std::ssize(results));
        task.largest = room.get();
        task.inverse = room.get() + numbers;
        task.shifts = room.get() + 2 * numbers;
        task.output = values_in(room.get() + 3 * numbers);
        task.gradient = {};
        compute();
        if (like.gradient != nullptr) {
            task.gradient = task.output + 2 * task.heads() * head_floats;
            compute();
        }
        backend.download(room.get(), results);
        return results;
    };
    const std::vector<float> wanted = results_of([&] { attend_on_ordinary_cores(device, task); });
    const std::vector<float> found =
        results_of([&] { attend_on_tensor_cores(device, task, has_chunks(like)); });
    return std::memcmp(wanted.data(), found.data(), wanted.size() * sizeof(float)) == 0;
}

}  // namespace ganglion::gpu
