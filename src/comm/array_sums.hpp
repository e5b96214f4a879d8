#pragma once

// Element-wise sums of one array from each rank, computed in place and in tree order.

#include "backend/workspace.hpp"
#include "comm/message_batch.hpp"

namespace ganglion {

/// Sends the messages of a Butterfly. Every call is collective among the butterfly's ranks.
class Halving {
public:
    Halving(const Communicator& ranks, Backend& backend);

    /// After both calls, this rank's slice of `values` holds the sum, and the rest is overwritten.
    void start_sum(Butterfly butterfly, float* values, Index width);
    void finish_sum();

    /// The adjoint of the sum: gives every rank every slice.
    void spread(Butterfly butterfly, float* values, Index width);

private:
    void start_hop(std::size_t number);

    Communicator ranks_;
    Backend& backend_;
    /// One chunk travels while the one before it is added.
    std::array<MessageBatch, 2> messages_;
    std::array<Workspace, 2> arrivals_;
    std::vector<Hop> hops_;
    float* values_ = nullptr;
};

/// Gives every rank the whole sum.
class ArraySum {
public:
    ArraySum(const Communicator& ranks, Backend& backend);

    int ranks() const { return ranks_.size(); }

    /// Collective. The array of a rank that is `idle` counts as zeros.
    void run(float* values, Index count, bool idle);

private:
    void run_directly(float* values, Range chunk);

    Communicator ranks_;
    Backend& backend_;
    Halving halving_;
    MessageBatch messages_;
    Workspace arrivals_;
};

}  // namespace ganglion
