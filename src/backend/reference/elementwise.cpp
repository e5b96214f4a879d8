#include "backend/activation.hpp"
#include "backend/dropout.hpp"
#include "backend/host_memory.hpp"
#include "backend/reference/reference_backend.hpp"
#include "backend/task.hpp"
#include "backend/tensor.hpp"

namespace ganglion {

void ReferenceBackend::run(const Task& task) {
    std::visit([this](const auto& each) { this->compute(each); }, task);
}

Buffer ReferenceBackend::allocate(Index count) { return allocate_host(count); }

void ReferenceBackend::upload(std::span<const float> from, float* to) {
    std::copy(from.begin(), from.end(), to);
}

void ReferenceBackend::download(const float* from, std::span<float> to) {
    std::copy_n(from, to.size(), to.begin());
}

void ReferenceBackend::compute(const Clear& task) {
    std::fill_n(task.values.get(), task.count, 0.0F);
}

void ReferenceBackend::compute(const CopyValues& task) {
    for_each_position(task.to, [&](const Position& p) { task.to.set(p, task.from[p]); });
}

void ReferenceBackend::compute(const AddValues& task) {
    for_each_position(task.sum, [&](const Position& p) {
        const float sum = task.a[p] + task.b[p];
        task.sum.set(p,
                     task.activation == Activation::relu ? activated<Activation::relu>(sum) : sum);
    });
}

void ReferenceBackend::compute(const AddRows& task) {
    join_by_levels(task.rows, [&](Index gap, Index pairs) {
        const Strided left{task.values, {1, task.width, pairs, 1}, {0, 1, 2 * gap * task.width, 0}};
        run(AddValues{left, {task.values + gap * task.width, left.size, left.stride}, left});
    });
}

void ReferenceBackend::compute(const ConvGradientCopy& task) {
    const auto [filters, channels, area, sums, weights, bias] = task;
    const Index taps = channels * area;
    const Section row = Section::run({0, filters});
    if (bias != nullptr) run(CopyValues{row.of(sums + taps * filters), row.of(bias)});
    const Position size{1, filters, channels, area};
    run(CopyValues{{sums, size, {0, 1, filters, channels * filters}},
                   {weights, size, {0, taps, area, 1}}});
}

void ReferenceBackend::compute(const ApplyActivation& task) {
    activate_all(task.function, task.input.data, task.output.data, task.count);
}

void ReferenceBackend::compute(const ActivationGradient& task) {
    activate_all_backward(task.function, task.saved.data, task.gradient.data, task.count);
}

void ReferenceBackend::compute(const ApplyDropout& task) {
    const Strided& from = task.from;
    const Strided& to = task.to;
    const DropoutRule rule(task.mask);
    std::array<std::uint32_t, 4> bits{};
    for_each_position(to, [&](const Position& p) {
        if (p[0] == 0 || rule.lane(p) == 0) bits = rule.draw(p);
        to.set(p, rule.apply(from[p], bits[rule.lane(p)]));
    });
}

void ReferenceBackend::compute(const ApplyUpdates& updates) {
    for (const UpdateTask& task : updates.list) update_all(*task.rule, task.slots, task.count);
}

}  // namespace ganglion
