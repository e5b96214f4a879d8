#pragma once

#include <span>
#include <vector>

#include <ganglion/communicator.hpp>

#include "backend/tensor.hpp"
#include "backend/workspace.hpp"
#include "comm/message_batch.hpp"
#include "partition/tree.hpp"

namespace ganglion {

/// Assembles a tensor from its terms, in another layout. Each part is sent straight to the rank
/// that needs it. That rank adds the parts in term order, whatever order they arrive in.
class Exchange {
public:
    Exchange(const Communicator& ranks, Backend& backend, const ExchangeRoute& route);

    /// start() and finish() are collective, and other work may run between them. If the terms are
    /// summed, their tensors may be overwritten.
    void start(std::span<const Tensor* const> terms, const Tensor& to);
    void finish(const Tensor& to);

private:
    Box in_wave(const Transfer& transfer) const;
    View own_part(const Transfer& transfer) const;
    bool is_staged(const Transfer& receive, const Tensor& to) const;
    void start_wave(const Tensor& to);
    void join_tree(const Tensor& to);

    Communicator ranks_;
    Backend& backend_;
    Terms::Join join_;
    Order order_;
    TransferPlan plan_;
    Waves waves_;
    std::size_t first_own_term_ = 0;
    std::vector<Merge> merges_;
    MessageBatch messages_;
    Workspace staging_;  ///< for messages that cannot go straight from or into a tensor
    std::vector<const Tensor*> terms_;
    Index wave_count_ = 1;
    Index wave_ = 0;
    std::vector<View> arrived_;  ///< one for each receive of the plan
};

}  // namespace ganglion
