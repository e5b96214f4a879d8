#pragma once

#include <omp.h>

#include <atomic>
#include <vector>

#include "backend/host_memory.hpp"

namespace ganglion {

/// Working memory that only grows, so that a step allocates nothing after the first.
class Scratch {
public:
    /// Starts on a cache line. What it holds is left over from earlier work.
    float* floats(Index count) {
        if (count > capacity_) {
            floats_ = allocate_host(count);
            capacity_ = count;
        }
        return floats_.get();
    }

    Index* offsets(Index count) {
        if (count > std::ssize(offsets_)) offsets_.resize(count);
        return offsets_.data();
    }

private:
    Buffer floats_ = no_buffer();
    Index capacity_ = 0;
    std::vector<Index> offsets_;
};

/// A rank's threads. Tasks write different outputs, so who runs which changes no result.
class Team {
public:
    explicit Team(int threads) : scratch_(threads) {}

    /// How many threads some work deserves. It is counted in multiply-adds at full speed.
    Index threads_for(Index work) const {
        return std::clamp<Index>(work / least_work, 1, std::ssize(scratch_));
    }

    /// Calls body(task, scratch) for each task.
    template <class Body>
    void run(Index tasks, Index work, Body body) {
        const int threads = static_cast<int>(std::min(threads_for(work), tasks));
        if (threads <= 1) {
            for (Index task = 0; task < tasks; ++task) body(task, scratch_[0]);
            return;
        }
        // A thread takes its own run of tasks, whose data its cache may hold from the last step,
        // and then helps with the others' runs.
        for (int owner = 0; owner < threads; ++owner)
            next_[owner].task = even_part(tasks, threads, owner).begin;
#pragma omp parallel num_threads(threads)
        for (int turn = 0; turn < threads; ++turn) {
            const int self = omp_get_thread_num();
            const int owner = (self + turn) % threads;
            const Index end = even_part(tasks, threads, owner).end;
            for (Index task = next_[owner].task++; task < end; task = next_[owner].task++) {
                body(task, scratch_[self]);
            }
        }
    }

    /// Calls body(range) on pieces of `count` elements that each cost `cost`.
    template <class Body>
    void split(Index count, Index cost, Body body) {
        const Index parts = threads_for(count * cost);
        run(parts, count * cost,
            [&](Index part, Scratch& /*unused*/) { body(even_part(count, parts, part)); });
    }

private:
    /// About 10 us. Below it, waking a thread and moving data to its cache costs what it saves.
    static constexpr Index least_work = 1000000;

    struct alignas(64) Cursor {
        std::atomic<Index> task;
    };

    std::vector<Scratch> scratch_;
    std::vector<Cursor> next_ = std::vector<Cursor>(scratch_.size());
};

/// What moving one float through the caches costs, in the same unit.
constexpr Index stream_cost = 12;

}  // namespace ganglion
