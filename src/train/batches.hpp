#pragma once

#include <numeric>
#include <span>
#include <vector>

#include "backend/random.hpp"

namespace ganglion {

/// Chooses the samples of each step. They depend only on the step's number, so that a resumed run
/// needs no saved state.
class Batches {
public:
    Batches(Index batch, bool shuffle, Index seed)
        : batch_(batch), shuffle_(shuffle), stream_(seed, Purpose::shuffle) {}

    Index per_epoch(Index samples) const { return divide_up(samples, batch_); }

    /// Steps count from 1. An epoch's last batch may be short.
    std::span<const Index> of(Index step, Index samples) {
        const Index epoch = (step - 1) / per_epoch(samples);
        if (std::ssize(order_) != samples || (shuffle_ && epoch != epoch_)) {
            order_.resize(samples);
            std::iota(order_.begin(), order_.end(), 0);
            if (shuffle_) order_ = stream_.permutation(samples, epoch);
            epoch_ = epoch;
        }
        const Index first = (step - 1) % per_epoch(samples) * batch_;
        return std::span(order_).subspan(first, std::min(batch_, samples - first));
    }

    /// The batch after the one that of() has just returned. It is empty at the end of an epoch.
    std::span<const Index> after(std::span<const Index> batch) const {
        const auto rest = std::span(order_).subspan(batch.data() + batch.size() - order_.data());
        return rest.first(std::min(batch_, std::ssize(rest)));
    }

private:
    Index batch_;
    bool shuffle_;
    RandomStream stream_;
    Index epoch_ = 0;
    std::vector<Index> order_;
};

}  // namespace ganglion
