#pragma once

// What the dense and convolution loops share: cutting a product into tiles, and prefetching.

#include <bit>

#include "backend/openmp/kernels.hpp"

namespace ganglion {

/// Splits `count` items as evenly as possible into the fewest parts of at most `most` items.
class Parts {
public:
    Parts(Index count, Index most)
        : parts_(divide_up(count, most)), size_(count / parts_), larger_(count % parts_) {}

    Index size() const { return parts_; }
    Index largest() const { return size_ + (larger_ > 0 ? 1 : 0); }
    Range operator[](Index part) const { return {start(part), start(part + 1)}; }

private:
    Index start(Index part) const { return part * size_ + std::min(part, larger_); }

    Index parts_;
    Index size_;
    Index larger_;
};

/// The greatest number of subtrees that a sum of this many leaves keeps on its stack.
inline Index stack_levels(Index leaves) {
    return static_cast<Index>(std::bit_width(static_cast<std::uint64_t>(leaves)));
}

/// Spreads the fetching of the next block's memory over the tiles of this block.
class Prefetcher {
public:
    /// Starts describing the next block. The current block's tiles have `terms` terms in all.
    void reset(Index terms) {
        terms_ = terms;
        count_ = current_ = done_ = bytes_ = 0;
    }

    void add(const float* run, Index floats) {
        if (run == nullptr || floats <= 0 || count_ == std::ssize(runs_)) return;
        runs_[count_++] = {reinterpret_cast<const char*>(run), floats * sizeof(float)};
        bytes_ += floats * Index{sizeof(float)};
        step_ = std::min<Index>(64, bytes_ * 5 / 4 / terms_ + 1);
    }

    void serve(Tile& tile) {
        if (current_ == count_) {
            tile.prefetch = reinterpret_cast<const char*>(tile.b);
            tile.prefetch_step = 0;
            return;
        }
        tile.prefetch = runs_[current_].data() + done_;
        tile.prefetch_step = step_;
        done_ += step_ * tile.terms;
        if (done_ < std::ssize(runs_[current_])) return;
        tile.prefetch_step -= (done_ - std::ssize(runs_[current_])) / tile.terms;
        done_ = 0;
        ++current_;
    }

private:
    std::array<std::span<const char>, 10> runs_{};
    Index bytes_ = 0;
    Index terms_ = 1;
    Index step_ = 0;
    Index count_ = 0;
    Index current_ = 0;
    Index done_ = 0;
};

}  // namespace ganglion
