#pragma once

#include <span>
#include <vector>

#include <ganglion/communicator.hpp>

#include "backend/tensor.hpp"
#include "backend/workspace.hpp"
#include "comm/message_batch.hpp"
#include "partition/tree.hpp"

namespace ganglion {

/// Puts a tensor together from its terms, in another layout. Each part travels straight to the
/// rank that needs it, and is added there in the terms' order, whenever it arrives.
class Exchange {
public:
    Exchange(const Communicator& ranks, Backend& backend, const ExchangeRoute& route);

    /// Collective, as is finish(). Other work may go on between the two. Terms that are added may
    /// be overwritten.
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
