#pragma once

// One rank's step as data. Making a program needs no back end, no memory for its tensors and no
// other rank. The runner runs it, and `plan` prices or prints it.

#include <deque>

#include "program/instruction.hpp"
#include "program/step_setting.hpp"
#include "program/view.hpp"

namespace ganglion {

struct BufferPlan {
    Index floats = 0;
    Sharing sharing = Sharing::any;  ///< unless it is `any`, the buffer must start as zeros
};

/// The tensors that can be read after the step; `none` where the goal keeps none.
struct StepResults {
    std::vector<TensorId> outputs;              ///< of each layer; empty for one on another stage
    std::vector<TensorId> output_gradients;     ///< of each layer
    std::vector<TensorId> parameter_gradients;  ///< this rank's shard of each parameter's
    TensorId loss_input{};                      ///< the goal's output, as the loss reads it
    std::vector<TensorId> losses{};  ///< for each of the goal's: those of this replica's samples
    TensorId loss_sums{};            ///< the State of each sample's loss, if the step has a cache
    TensorId numbers{};              ///< as NumbersFeed fills it
};

/// A Load that a GPU's host does before the step, into the block of all such.
struct BlockFeed {
    Feed feed;
    TensorId tensor;
    Range place;
};

/// Layers of a microbatch whose forward pass is to be made again, before an instruction.
struct Recomputation {
    Index microbatch;
    Range layers;
    std::size_t before;
};

struct Program {
    explicit Program(StepSetting setting)
        : step(std::move(setting)),
          results{std::vector<TensorId>(step.graph.layers.size()),
                  std::vector<TensorId>(step.graph.layers.size()),
                  std::vector<TensorId>(step.parameters.size()),
                  {},
                  std::vector<TensorId>(step.goal.losses.size())} {}
    Program(const Program&) = delete;  // its views point to it
    Program& operator=(const Program&) = delete;
    ~Program() = default;

    const StepSetting step;
    std::vector<Instruction> instructions;
    std::deque<TensorPlan> tensors{1};
    std::deque<ViewRecord> views{1};
    std::map<std::vector<float>, TensorId> constants;  ///< any others with Sharing::none are zeros
    std::vector<Index> strand_floats{0};               ///< that each strand holds while it runs
    std::vector<Recomputation> recomputations;         ///< in the order of the instructions
    std::size_t message_lists = 0;
    StepResults results;

    // The last passes set these two.
    std::vector<BlockFeed> block;
    std::vector<BufferPlan> buffers;  ///< the largest first

    TensorPlan& operator[](TensorId id) { return tensors[static_cast<std::size_t>(id)]; }
    const TensorPlan& operator[](TensorId id) const {
        return tensors[static_cast<std::size_t>(id)];
    }
    const ViewRecord& operator[](ViewId id) const { return views[static_cast<std::size_t>(id)]; }
    TensorId tensor_of(const Use& use) const { return (*this)[use.view].tensor; }

    Index bytes_of(ViewId id) const {
        return (*this)[id].section.count() *
               ganglion::bytes_of((*this)[(*this)[id].tensor].precision());
    }

    /// The number of one of this rank's peers among all ranks of the launch.
    int rank_of(Peers peers, int member) const {
        RankCoordinates peer = step.coordinates;
        member_of(peer, peers) = member;
        return step.placement.rank_of(peer);
    }

    View view(TensorId id) { return {*this, {id, Section::run({0, (*this)[id].count()})}}; }
    template <class Value>
    View view(Operand<Value> operand) {
        return operand == nullptr ? View() : View(*this, (*this)[operand.view()]);
    }
    template <class Float>
    View view(Stored<Float> array) {
        return view(array.data);
    }
    View add_tensor(TensorPlan plan) {
        tensors.push_back(std::move(plan));
        return view(TensorId{tensors.size() - 1});
    }
    ViewId add_view(const ViewRecord& record) {
        ViewId& latest = (*this)[record.tensor].latest_view;
        if (latest != ViewId::none && (*this)[latest] == record) return latest;
        views.push_back(record);
        return latest = ViewId{views.size() - 1};
    }
    Index block_floats() const { return block.empty() ? 0 : block.back().place.end; }
};

/// The program as text for a person to read.
std::string to_text(const Program& program);
/// The words that the text has for an instruction.
struct InstructionWords {
    std::string heading;  ///< of its part of the step
    std::string name;
    std::string details;  ///< the settings that follow its operands
};
InstructionWords words_for(const Program& program, const Instruction& instruction);
/// A task's name in that text, and the settings that follow its operands there.
std::string to_text(const Task& task);

}  // namespace ganglion
