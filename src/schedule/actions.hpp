#pragma once

// The things that a rank can do in a step. A StepSchedule is a list of them.

#include <functional>
#include <optional>
#include <variant>
#include <vector>

#include <ganglion/reduction_tree.hpp>

#include "partition/transfers.hpp"

namespace ganglion {

class Frame;

/// Names a tensor of a schedule. `none` is an empty tensor, whose data is a null pointer.
enum class TensorId : std::size_t { none };
using TensorIds = std::vector<TensorId>;

/// What some computing costs.
struct Work {
    double multiply_adds = 0;
    double leaves = 0;  ///< each of which is then added to a tree
    double bytes = 0;   ///< to and from memory

    /// Reading or writing an array `passes` times.
    static Work memory(Index floats, Index passes) {
        return {0, 0, static_cast<double>(floats) * static_cast<double>(passes) * sizeof(float)};
    }
    Work operator+(const Work& other) const {
        return {multiply_adds + other.multiply_adds, leaves + other.leaves, bytes + other.bytes};
    }
};

/// The ranks that an action's peers are numbered among.
enum class Peers {
    stage,         ///< those that share this rank's layers
    counterparts,  ///< those that have this rank's place in each replica
    pipeline       ///< those that have this rank's place in each stage of its replica
};

/// How the elements of a reduction are spread over ranks.
struct TreeShape {
    const Split* items;  ///< a part of the placement, which outlives the schedule
    Index elements_per_item = 1;
    Index grain = 1;
    Peers peers = Peers::stage;

    Range elements(Range ranks) const {
        return {items->starts[ranks.begin] * elements_per_item,
                items->starts[ranks.end] * elements_per_item};
    }
    auto operator<=>(const TreeShape&) const = default;  // NOLINT(modernize-use-nullptr)
};

/// Calls the back end, and sends nothing.
struct Compute {
    Work work;
    std::function<void(Frame&)> run;
};

/// Starts to put a tensor together from its terms.
struct StartExchange {
    const ExchangeRoute* route;
    TensorIds terms;
    TensorId to;
};

/// Waits for the messages of a StartExchange, and adds or copies them into place.
struct FinishExchange {
    const ExchangeRoute* route;
    TensorId to;
};

/// Consecutive floats of a tensor.
struct Stretch {
    TensorId tensor = TensorId::none;
    Range floats{};
};

struct Message {
    int peer;
    Stretch values;
};

/// Starts messages that go straight from and into tensors. Batches that are under way at the same
/// time have different numbers.
struct StartMessages {
    Peers peers;
    std::size_t batch;
    std::vector<Message> sends;
    std::vector<Message> receives;
};

struct FinishMessages {
    Peers peers;
    std::size_t batch;
};

/// Computes this rank's subtrees of a reduction, and joins them with those of the other ranks.
struct Reduce {
    Work work;
    TreeShape tree;
    Index node_bytes;  ///< the size of one subtree's result
    std::function<void(Frame&, ReductionTree&)> run;
};

enum class Phase {
    forward,
    loss,
    backward,
    pipeline,  ///< the messages between stages, and the wait for them
    totals,    ///< the sums of the parameters' gradients over ranks
    update
};

struct Action {
    using What =
        std::variant<Compute, StartExchange, FinishExchange, StartMessages, FinishMessages, Reduce>;

    What what;
    Phase phase;
    std::optional<std::size_t> layer;  ///< the one whose time and traffic it counts towards
};

}  // namespace ganglion
