#pragma once

// Sums over the replicas, whose messages travel while the backward pass goes on.

#include <list>

#include "schedule/message_rounds.hpp"

namespace ganglion {

/// Replaces arrays by their sums over the replicas, in the order of the tree. An array goes in
/// pieces, and only a few are under way at a time, which bounds the buffers.
class ReplicaSums {
public:
    explicit ReplicaSums(StepSchedule& schedule, Index piece_floats = chunk_bytes / sizeof(float));

    /// Queues the sum of a tensor's first `floats`. then() is called after its last action has been
    /// added, which is at once if there is only one replica.
    void add(TensorId values, Index floats, const std::function<void()>& then);

    /// Takes each sum that is under way one round further, and starts those that there is room for.
    void advance();
    void finish() {
        while (!pieces_.empty()) advance();
    }

private:
    struct Piece {
        MessageRounds rounds;
        Index floats;
        Phase phase;  ///< with the layer, it says whose time and traffic this is
        std::optional<std::size_t> layer;
        std::function<void()> then;  ///< empty except on an array's last piece
    };

    StepSchedule& schedule_;
    Index piece_floats_;
    Butterfly butterfly_;
    std::list<Piece> pieces_;
};

/// Adds all the actions of one such sum.
void sum_over_replicas(StepSchedule& schedule, TensorId values, Index floats);

}  // namespace ganglion
