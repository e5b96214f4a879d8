#pragma once

#include <map>

#include "backend/carrier.hpp"
#include "runtime/program_memory.hpp"
#include "runtime/step_queue.hpp"
#include "spot_check/spot_checker.hpp"

namespace ganglion {

/// What a layer has cost this rank so far. Its messages include those that bring its input.
struct LayerCost {
    double forward_seconds = 0;
    double backward_seconds = 0;
    double message_seconds = 0;
    Index bytes_sent = 0;
};

/// The ranks that one rank works with.
struct RankGroups {
    Communicator all;
    Communicator stage;  ///< these three are as in Peers
    Communicator counterparts;
    Communicator pipeline;
    Communicator replica;  ///< all stages of this rank's replica

    const Communicator& operator[](Peers peers) const {
        return peers == Peers::stage ? stage : peers == Peers::pipeline ? pipeline : counterparts;
    }
};

/// How many floats of a sum travel at a time.
inline Index chunk_floats(const Communicator& ranks) {
    return divide_up(std::min(chunk_bytes, ranks.message_limit()), sizeof(float));
}

/// Runs programs. It keeps their memory from one to the next.
class Runner {
public:
    Runner(const RankGroups& groups, const Graph& graph, Backend& backend, Carrier& carrier,
           const ParameterStore& parameters);

    /// Gives a program's tensors their memory, and drops the program before.
    void load(std::shared_ptr<const Program> program);
    /// Null before the first load().
    const Program* program() const { return program_.get(); }

    /// Collective. Runs the loaded program from its start. A traced step pauses before its update.
    void run(const StepData& data);
    /// Collective. Runs what is left of a traced step.
    void resume(const StepData& data);
    /// One of the program's StepResults.
    Tensor result(TensorId id) const;

    /// The outcome of the earliest training step whose loss is unread. On a GPU, one more step may
    /// have begun by then.
    StepOutcome take_outcome() { return queue_ ? queue_->take_outcome() : *outcome(); }
    /// After a loss that is not finite: drops those that are unread, and allows updates again.
    void recover();
    /// Says once why a GPU cannot replay the steps.
    std::optional<std::string> take_capture_failure() {
        return queue_ ? queue_->take_failure() : std::nullopt;
    }

    /// It has the result of the latest step that was spot-checked.
    const SpotChecker& spot_checker() const { return spot_checker_; }

    /// Collective the first time that a shape is asked for.
    ReductionTree& tree(const TreeShape& shape);

    /// Starts the layers' costs again from zero. A GPU's are true only if it is `waited_for` after
    /// every layer, which slows it.
    void restart_costs(bool waited_for);
    const std::vector<LayerCost>& costs() const { return costs_; }

    /// From now on, waits for each instruction of the loaded program and adds up its time.
    void start_profile() { instruction_seconds_.assign(program_->instructions.size(), 0); }
    /// Ends that, and gives the times in the program's order.
    std::vector<double> finish_profile() { return std::exchange(instruction_seconds_, {}); }

    /// If set, it is called after each task has been given to the back end, for a profile.
    std::function<void(const Task&)> after_task;

private:
    const StepOutcome* outcome() const;
    void assign_lanes(const Program& program);
    void run_training_on_gpu();
    void run_up_to(std::size_t end);
    void perform_next();
    void add_cost(const Origin& origin, double seconds, const Traffic& before);

    void perform(const Task& /*task*/) { run_tasks(); }
    void perform(const Chain& /*chain*/) { run_tasks(); }
    void run_tasks();
    void perform(const Load& load);
    void perform(const HostCall& call);
    void perform(const StartMessages& list);
    void perform(const FinishMessages& list);
    /// The passes remove every other operation.
    static void perform(const auto& operation);

    RankGroups groups_;
    const Graph& graph_;
    Backend& backend_;
    Carrier& carrier_;
    std::shared_ptr<const Program> program_;
    ProgramMemory memory_;
    SpotChecker spot_checker_{backend_};
    std::size_t next_ = 0;   ///< the instruction to run
    std::size_t pause_ = 0;  ///< the one before which run() stops
    bool calls_host_ = false;
    const StepData* step_ = nullptr;
    std::optional<StepQueue> queue_;  ///< if the back end is asynchronous
    Index optimizer_serial_ = 0;      ///< of the state whose arrays the replayed work updates

    std::map<TreeShape, ReductionTree> trees_;
    std::vector<std::size_t> lanes_;  ///< by MessageList::number
    Parcels parcels_;                 ///< of the latest list
    Index step_bytes_ = 0;            ///< that the program sends

    std::vector<LayerCost> costs_;
    bool waits_after_layers_ = false;
    std::vector<double> instruction_seconds_;  ///< empty unless a profile is being taken
};

}  // namespace ganglion
