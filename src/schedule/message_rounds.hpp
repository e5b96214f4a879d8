#pragma once

// Turns the plan of a Butterfly into actions, which other work can be put between.

#include <deque>

#include "partition/butterfly.hpp"
#include "schedule/step_schedule.hpp"

namespace ganglion {

/// Where an array lies in a tensor: item i starts at float number `origin` + i * width.
struct ArrayPlace {
    TensorId tensor = TensorId::none;
    Index origin = 0;
};

/// This rank's part in a butterfly.
struct ButterflyPart {
    const Butterfly& butterfly;
    std::span<const int> ranks;  ///< of its members
    int member;
    Index items;
    Index width;  ///< the floats of an item

    Range slice() const { return butterfly.slice(member, items); }
};

/// A queue of rounds. Each is a batch of messages, followed by additions.
class MessageRounds {
public:
    MessageRounds(StepSchedule& schedule, Peers peers) : schedule_(&schedule), peers_(peers) {}

    /// Queues a reduce-scatter. `subtrees` hold this rank's terms, and are overwritten. Its slice
    /// of the sum goes to `result`, which may be one of them.
    void queue_sum(const ButterflyPart& part, std::vector<ArrayPlace> subtrees, ArrayPlace result);
    /// Queues an all-gather: each rank starts with its slice of `values`, and ends with them all.
    void queue_gather(const ButterflyPart& part, ArrayPlace values);

    /// Adds the actions that finish the round under way, if there is one, and start the next.
    void advance();
    bool done() const { return rounds_.empty(); }
    void finish() {
        while (!done()) advance();
    }

private:
    /// sum = left + right, or a copy of `left` if `right` has no tensor.
    struct Addition {
        Stretch left;
        Stretch right;
        Stretch sum;
    };
    struct Round {
        std::vector<Message> sends;
        std::vector<Message> receives;
        std::vector<Addition> additions;
    };

    void queue_halving(const ButterflyPart& part, const Butterfly::Round& plan,
                       std::vector<ArrayPlace>& subtrees);
    void schedule_additions(const std::vector<Addition>& additions);

    StepSchedule* schedule_;
    Peers peers_;
    std::deque<Round> rounds_;
    bool started_ = false;              ///< whether the first round is under way
    std::optional<std::size_t> batch_;  ///< of that round, if it has messages
};

}  // namespace ganglion
