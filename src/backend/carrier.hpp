#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace ganglion {

/// Bytes in a back end's memory, on their way to or from a rank of the launch. It is never empty.
struct Parcel {
    int peer;
    std::span<std::byte> bytes;
};

/// Messages that travel together.
struct Parcels {
    std::vector<Parcel> sends;
    std::vector<Parcel> receives;

    bool empty() const { return sends.empty() && receives.empty(); }
};

/// Polls a condition until it holds.
using Await = std::function<void(const std::function<bool()>& is_done)>;

/// Moves the messages of programs between the back ends of a launch's ranks.
///
/// Messages have no tags: between two ranks, the n-th send meets the n-th receive. A carrier may
/// also hold each list back until the peers have taken all of the list before. So the lists of all
/// ranks must fit into one order, in which a send and its receive have the same place.
class Carrier {
public:
    Carrier() = default;
    Carrier(const Carrier&) = delete;
    Carrier& operator=(const Carrier&) = delete;
    virtual ~Carrier() = default;

    /// Completes "Messages go ...".
    virtual std::string description() const = 0;
    /// Whether its calls only queue work on a GPU, so that they can be captured with the step.
    virtual bool is_queued() const { return false; }

    /// The messages follow the back end's earlier work. Lists that are under way at the same time
    /// have different lanes, which are small numbers.
    virtual void start(std::size_t lane, const Parcels& parcels) = 0;
    /// Makes sure that a lane's messages move, for a peer that needs them before finish().
    virtual void flush(std::size_t /*lane*/) {}
    /// The back end's later work follows the lane's messages.
    virtual void finish(std::size_t lane) = 0;
    /// It is called between tasks, and never waits.
    virtual void progress() {}

    /// A function that throws if a message has failed, for a carrier whose calls cannot tell. It
    /// lives as long as the carrier.
    virtual std::weak_ptr<const std::function<void()>> failure_check() const { return {}; }

    /// Carries the messages of the start-up test. If a carrier's failure would leave the ranks
    /// another choice, it throws a RunError at its time limit, and cannot be used afterwards.
    virtual void try_out(const Parcels& parcels) {
        start(0, parcels);
        finish(0);
    }
};

}  // namespace ganglion
