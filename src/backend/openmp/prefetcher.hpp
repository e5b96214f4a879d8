#pragma once

#include <algorithm>
#include <span>

#include "backend/openmp/tile.hpp"

namespace ganglion {

/// Runs of floats that lie at equal distances in an array.
struct Patch {
    Index first;
    Index floats;  ///< of each run
    Index runs = 1;
    Index distance = 0;

    /// One run, if there are no gaps between them.
    Patch joined() const { return distance == floats ? Patch{first, runs * floats} : *this; }
};

/// Spreads the fetching of the memory that later tiles need over the calls of the current ones. A
/// tile asks for a part of a long run as it goes. Short runs are asked for between the calls.
class Prefetcher {
public:
    static constexpr Index line = 64;  ///< of the cache, in bytes

    /// Forgets what is left, and spreads what is added next over this many calls.
    void reset(Index calls) {
        calls_ = std::max<Index>(calls, 1);
        is_for_tiles_ = true;
        long_runs_.clear();
        short_runs_.clear();
    }
    /// The same for a kernel that only calls burst().
    void reset_for_bursts(Index calls) {
        reset(calls);
        is_for_tiles_ = false;
    }

    void add(const float* array, Patch patch) {
        patch = patch.joined();
        if (is_for_tiles_ && patch.floats >= 256 && long_runs_.runs() + patch.runs <= calls_) {
            long_runs_.add(array, patch);
            // A call that ends a run asks for less than its share.
            share_ = round_up(long_runs_.bytes() / (calls_ - long_runs_.runs() + 1) + 1, line);
        } else {
            short_runs_.add(array, patch);
            burst_ = std::min<Index>(short_runs_.bytes() / line / calls_ + 1, 24);
        }
    }

    /// Asks for the short runs' share of some calls.
    void burst(Index calls = 1) { short_runs_.fetch(calls * burst_); }

    /// Before each call of a tile.
    void serve(Tile& tile) {
        burst(tile.repeats);
        tile.prefetch = tile.prefetch_end = nullptr;
        if (long_runs_.empty()) return;
        const std::span<const char> part = long_runs_.take(share_ * tile.repeats);
        tile.prefetch = part.data();
        tile.prefetch_end = part.data() + part.size();
        // Asking again for a line that is on its way would hold up some processors.
        tile.prefetch_step = line;
        while (tile.prefetch_step < 8 * line &&
               tile.prefetch_step * tile.terms * tile.repeats < 4 * std::ssize(part))
            tile.prefetch_step += line;
    }

private:
    class Queue {
    public:
        void clear() { count_ = current_ = taken_ = bytes_ = runs_ = 0; }
        bool empty() const { return current_ == count_; }
        Index runs() const { return runs_; }
        Index bytes() const { return bytes_; }

        void add(const float* array, Patch patch) {
            if (array == nullptr || patch.floats <= 0 || patch.runs <= 0 ||
                count_ == std::ssize(all_))
                return;
            all_[count_++] = {array + patch.first, patch.floats, patch.runs, patch.distance};
            bytes_ += bytes_of(patch.floats) * patch.runs;
            runs_ += patch.runs;
        }

        /// The next bytes, which end with their run.
        std::span<const char> take(Index bytes) {
            Runs& runs = all_[current_];
            bytes = std::min(bytes, bytes_of(runs.floats) - taken_);
            const std::span part(reinterpret_cast<const char*>(runs.next) + taken_, bytes);
            if ((taken_ += bytes) < bytes_of(runs.floats)) return part;
            taken_ = 0;
            runs.next += runs.distance;
            if (--runs.count == 0) ++current_;
            return part;
        }

        void fetch(Index lines) {
            for (Index left = lines * line; left > 0 && !empty();) {
                const std::span<const char> part = take(left);
                for (Index at = 0; at < std::ssize(part); at += line, left -= line)
                    __builtin_prefetch(part.data() + at, 0, 2);
            }
        }

    private:
        struct Runs {
            const float* next;
            Index floats;
            Index count;
            Index distance;
        };
        static Index bytes_of(Index floats) { return floats * Index{sizeof(float)}; }

        std::array<Runs, 8> all_{};
        Index count_ = 0;
        Index current_ = 0;
        Index taken_ = 0;  ///< of the current run
        Index bytes_ = 0;
        Index runs_ = 0;
    };

    Queue long_runs_;
    Queue short_runs_;
    Index calls_ = 1;
    bool is_for_tiles_ = true;
    Index share_ = 0;  ///< of the long runs, in bytes a call
    Index burst_ = 0;  ///< in lines a call
};

}  // namespace ganglion
