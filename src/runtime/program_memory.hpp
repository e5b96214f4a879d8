#pragma once

#include "program/program.hpp"
#include "runtime/parameters.hpp"

namespace ganglion {

/// Where a program's tensors lie in a back end. It keeps its buffers from one program to the next.
class ProgramMemory {
public:
    ProgramMemory(Backend& backend, const ParameterStore& parameters)
        : backend_(backend), parameters_(parameters) {}

    /// Gives the step's own tensors their buffers. The program must live until the next load().
    void load(const Program& program);
    void free_buffers() { buffers_.clear(); }
    /// Finds the tensors that other homes keep. `block` holds the inputs that a GPU is fed.
    void find_homes(const StepData& data, float* block);

    float* start(TensorId id) const { return starts_[static_cast<std::size_t>(id)]; }
    /// Where a view starts. It is null if the view's tensor has no memory.
    StoredOut values(ViewId id) const;
    // These two are for a view with no gaps.
    std::span<std::byte> bytes(ViewId id) const;
    std::span<float> span(ViewId id) const;  ///< which must not be in bfloat16
    /// The tasks of an instruction, with addresses for operands.
    std::span<const Task> tasks(std::size_t instruction);

    float* halted() const { return halted_.get(); }

private:
    float* start_in_home(const TensorPlan& plan, const StepData& data) const;

    Backend& backend_;
    const ParameterStore& parameters_;
    const Program* program_ = nullptr;
    Buffer halted_ = backend_.allocate(1);
    std::vector<Workspace> buffers_;
    std::vector<float*> starts_;            ///< of each tensor
    std::vector<TensorId> elsewhere_;       ///< the tensors of other homes, but for the fed ones
    std::vector<std::vector<Task>> tasks_;  ///< of each instruction, kept until a tensor moves
};

}  // namespace ganglion
