#include "runtime/program_memory.hpp"

namespace ganglion {

void ProgramMemory::load(const Program& program) {
    program_ = &program;
    std::vector<float*> buffers;
    for (const BufferPlan& plan : program.buffers) {
        if (buffers.size() == buffers_.size()) buffers_.emplace_back();
        buffers.push_back(buffers_[buffers.size()].floats(backend_, plan.floats));
        if (plan.sharing != Sharing::any) backend_.run(Clear{buffers.back(), plan.floats});
    }
    starts_.clear();
    elsewhere_.clear();
    tasks_.clear();
    for (const TensorPlan& plan : program.tensors) {
        if (plan.home != Home::step && plan.home != Home::fed)
            elsewhere_.push_back(TensorId{starts_.size()});
        starts_.push_back(plan.needs_buffer() ? buffers[plan.buffer] : nullptr);
    }
    for (std::size_t id = 0; id < starts_.size(); ++id) {
        const TensorPlan& plan = program.tensors[id];
        if (plan.host != TensorId::none) starts_[id] = start(plan.host) + plan.offset_in_host;
    }
    for (const auto& [values, id] : program.constants) {
        if (start(id) != nullptr) backend_.upload(values, start(id));
    }
}

float* ProgramMemory::start_in_home(const TensorPlan& plan, const StepData& data) const {
    if (plan.home == Home::parameter) return parameters_[plan.owner].values();
    if (plan.home == Home::optimizer)
        return data.optimizer->array(parameters_[plan.owner], plan.which);
    if (plan.home == Home::halt_flag) return halted();
    Buffer& cache = data.cache->try_emplace(plan.owner, no_buffer()).first->second;
    if (!cache) cache = backend_.allocate(plan.floats());
    return cache.get();
}

void ProgramMemory::find_homes(const StepData& data, float* block) {
    const auto move_to = [this](TensorId id, float* place) {
        if (std::exchange(starts_[static_cast<std::size_t>(id)], place) != place) tasks_.clear();
    };
    for (const TensorId id : elsewhere_) move_to(id, start_in_home((*program_)[id], data));
    for (const BlockFeed& feed : program_->block) move_to(feed.tensor, block + feed.place.begin);
}

StoredOut ProgramMemory::values(ViewId id) const {
    const auto& [tensor, section] = (*program_)[id];
    const StoredOut all{start(tensor), (*program_)[tensor].precision()};
    return all ? all.from(section.offset) : all;
}

std::span<std::byte> ProgramMemory::bytes(ViewId id) const {
    auto* const first = reinterpret_cast<std::byte*>(values(id).data.get());
    return std::span(first, first != nullptr ? program_->bytes_of(id) : 0);
}

std::span<float> ProgramMemory::span(ViewId id) const {
    return {values(id).data.get(), bytes(id).size() / sizeof(float)};
}

std::span<const Task> ProgramMemory::tasks(std::size_t instruction) {
    // A task is large, so those of a long program are made again in each step.
    constexpr std::size_t most_kept = 1 << 12;
    tasks_.resize(std::min(program_->instructions.size(), most_kept + 1));
    std::vector<Task>& tasks = tasks_[std::min(instruction, most_kept)];
    if (!tasks.empty() && instruction < most_kept) return tasks;
    const std::span<const Task> unplaced = program_->instructions[instruction].tasks();
    tasks.assign(unplaced.begin(), unplaced.end());
    const OperandVisitor place([this](const Use& use) {
        const StoredOut array = values(use.view);
        return OperandVisitor::Replacement{std::bit_cast<std::uintptr_t>(array.data),
                                           array.precision};
    });
    for (Task& task : tasks) task.operands(place);
    return tasks;
}

}  // namespace ganglion
