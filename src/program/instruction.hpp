#pragma once

// The things that a rank can do in a step. A Program is a list of them.

#include <variant>

#include "backend/task.hpp"
#include "partition/placement.hpp"
#include "program/feeds.hpp"

namespace ganglion {

/// The ranks that an instruction's peers are numbered among.
enum class Peers {
    stage,         ///< those that share this rank's layers
    counterparts,  ///< those that have this rank's place in each replica
    pipeline       ///< those that have this rank's place in each stage of its replica
};

/// The one of a rank's RankCoordinates that numbers it among these peers.
auto& member_of(auto& rank, Peers peers) {
    return peers == Peers::stage ? rank.rank : peers == Peers::pipeline ? rank.stage : rank.replica;
}

/// How the elements of a reduction are spread over ranks.
struct TreeShape {
    const Split* items;  ///< a part of the placement, which outlives the program
    Index elements_per_item = 1;
    Index grain = 1;
    Peers peers = Peers::stage;

    Range elements(Range ranks) const {
        return {items->starts[ranks.begin] * elements_per_item,
                items->starts[ranks.end] * elements_per_item};
    }
    auto operator<=>(const TreeShape&) const = default;  // NOLINT(modernize-use-nullptr)
};

/// How the ranks of a stage share one of the graph's outputs, where its loss reads it.
inline TreeShape loss_tree_shape(const Graph& graph, const Placement& placement,
                                 std::size_t output) {
    return {&placement.losses[output].owners, 1,
            graph.layers[graph.outputs[output].position].grain};
}

/// Tasks that a back end runs together. See Backend::run_chain().
struct Chain {
    std::vector<Task> tasks;

    void operands(const OperandVisitor& visit) {
        for (Task& each : tasks) each.operands(visit);
    }
};

/// Has the host fill an array.
struct Load {
    Feed feed;
    Out to;
    Index floats;

    void operands(const OperandVisitor& visit) { visit.writes(to); }
};

/// What the function of a HostCall is given. The arrays are in host memory.
struct HostArrays {
    const StepData& step;
    std::span<const std::vector<float>> inputs;
    std::span<std::vector<float>> outputs;  ///< they start as zeros
    ReductionTree* tree;
};

/// Runs the code of a user's own layer or loss. A GPU cannot replay a program that has one.
struct HostCall {
    const char* name;
    std::function<void(const HostArrays&)> function;
    std::vector<In> inputs;
    std::vector<Out> outputs;
    std::optional<TreeShape> tree{};  ///< if set, the function may reduce over these ranks
    double multiply_adds = 0;

    void operands(const OperandVisitor& visit) {
        for (In& each : inputs) visit.reads(each);
        for (Out& each : outputs) visit.writes(each);
    }
};

/// Values with no gaps, on their way to or from a peer.
struct Message {
    int peer;
    Operand<void> data;
};

/// Messages that travel together. They use their views until they are finished.
struct MessageList {
    Peers peers;
    std::size_t number;  ///< pairs a start with its finish
    std::vector<Message> sends;
    std::vector<Message> receives;

    void operands(const OperandVisitor& visit) {
        for (Message& each : sends) visit.reads(each);
        for (Message& each : receives) visit.writes(each);
    }
};
struct StartMessages : MessageList {};
struct FinishMessages : MessageList {};

/// Puts a tensor together from the terms that a stage's ranks hold, and may overwrite those. It may
/// stand for a message to every rank, so `plan` counts it as it is. Before a program runs,
/// route_exchanges() replaces it by messages, copies and sums.
struct Exchange {
    const ExchangeRoute* route;
    std::vector<Operand<void>> terms;
    Operand<void> to;

    /// Of its messages, given that of `to`. Only finished values travel in bfloat16.
    Precision precision_in_transit(Precision of_result) const {
        return route->from.join == Terms::Join::copy ? of_result : Precision::float32;
    }

    void operands(const OperandVisitor& visit) {
        const bool adds_in_place = route->from.join == Terms::Join::tree;
        for (Operand<void>& each : terms) adds_in_place ? visit.updates(each) : visit.reads(each);
        visit.writes(to);
    }
};
struct StartExchange : Exchange {};
struct FinishExchange : Exchange {};

/// The instructions after this one need the results of all strands before it. See Origin::strand.
struct JoinStrands {
    void operands(const OperandVisitor& /*visit*/) {}
};

using Operation = std::variant<Task, Chain, Load, HostCall, StartMessages, FinishMessages,
                               StartExchange, FinishExchange, JoinStrands>;

enum class Phase {
    input,  ///< reading the batch
    forward,
    loss,
    recompute,
    backward,            ///< the gradients of a layer's output and inputs
    parameter_gradient,  ///< work that those gradients do not wait for
    pipeline,            ///< the messages between stages, and the wait for them
    totals,              ///< the sums of the parameters' gradients over ranks
    update
};

/// The part of a step that an instruction belongs to.
struct Origin {
    Phase phase = Phase::forward;
    std::optional<std::size_t> layer{};  ///< the one whose time and traffic it counts towards
    Index microbatch = 0;
    /// A strand is a run of instructions, such as the replicas' sum of a gradient, that the later
    /// ones do not depend on until the next JoinStrands. overlap_messages() spreads it among those,
    /// so that its messages travel while they compute. The program's main line has the number 0.
    std::size_t strand = 0;

    bool operator==(const Origin&) const = default;
};

class Instruction {
public:
    Instruction(Operation operation, Origin its_origin);

    Origin origin;

    const Operation& operation() const { return *operation_; }
    const std::vector<Use>& uses() const { return uses_; }

    /// Null unless it is an operation, or a task, of this type.
    template <class Kind>
    const Kind* as() const {
        if constexpr (std::is_convertible_v<Kind, Task> && !std::is_same_v<Kind, Task>) {
            return std::get_if<Kind>(std::get_if<Task>(operation_.get()));
        } else {
            return std::get_if<Kind>(operation_.get());
        }
    }
    /// Its one task, those of its chain, or none.
    std::span<const Task> tasks() const;
    /// Null unless it starts or finishes an exchange.
    const Exchange* exchange() const {
        if (const auto* start = as<StartExchange>()) return start;
        return as<FinishExchange>();
    }
    bool starts_messages() const {
        return as<StartMessages>() != nullptr || as<StartExchange>() != nullptr;
    }
    /// Whether other ranks depend on it.
    bool communicates() const;

    /// A copy in which each view is replaced by what `replace` returns for it.
    Instruction with_views(const std::function<ViewId(const Use&)>& replace) const;

private:
    std::shared_ptr<const Operation> operation_;  ///< which is large, and the passes move it often
    std::vector<Use> uses_;
};

}  // namespace ganglion
