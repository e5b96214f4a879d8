#pragma once

#include <omp.h>

#include <atomic>
#include <exception>
#include <optional>
#include <utility>
#include <vector>

#include <ganglion/float_mode.hpp>

#include "backend/host_memory.hpp"

namespace ganglion {

/// Working memory that only grows, so that a step allocates nothing after the first.
class Scratch {
public:
    /// The array is aligned to a cache line. It is not cleared between uses.
    float* floats(Index count) {
        if (count > capacity_) {
            // On small pages, a block that should fit the second cache conflicts with itself.
            constexpr Index huge_page = 1 << 19;
            const Index capacity = count > huge_page / 16 ? std::max(count, huge_page) : count;
            floats_ = allocate_host(capacity);
            capacity_ = capacity;
            forget();
        }
        return floats_.get();
    }

    Index* offsets(Index count) {
        if (count > std::ssize(offsets_)) offsets_.resize(count);
        return offsets_.data();
    }

    /// Notes what the floats are about to hold. Returns false if an earlier task of the same
    /// Team::run() has left that in them.
    bool is_new(Index contents) { return std::exchange(contents_, contents) != contents; }
    void forget() { contents_.reset(); }

private:
    std::optional<Index> contents_;
    Buffer floats_ = no_buffer();
    Index capacity_ = 0;
    std::vector<Index> offsets_;
};

/// A rank's threads. Tasks write different outputs, so no result depends on which thread runs
/// which task.
class Team {
public:
    /// A thread is used only for `least_work` or more.
    Team(int threads, Index least_work) : least_work_(least_work), scratch_(threads) {}

    Index size() const { return std::ssize(scratch_); }

    /// How many threads to use for `work`, which is counted in multiply-adds at full speed.
    Index threads_for(Index work) const {
        return std::clamp<Index>(work / least_work_, 1, std::ssize(scratch_));
    }

    /// Calls body(task, scratch) for each task. If tasks throw, one of their exceptions is thrown
    /// again here, after all threads have finished.
    template <class Body>
    void run(Index tasks, Index work, Body body) {
        const int threads = static_cast<int>(std::min(threads_for(work), tasks));
        for (int thread = 0; thread < threads; ++thread) scratch_[thread].forget();
        if (threads <= 1) {
            for (Index task = 0; task < tasks; ++task) body(task, scratch_[0]);
            return;
        }
        // A thread first takes its own range of tasks, whose data may still be in its cache from
        // the last step, and then helps with the other threads' ranges.
        for (int owner = 0; owner < threads; ++owner)
            next_[owner].task = even_part(tasks, threads, owner).begin;
        std::exception_ptr failure;
#pragma omp parallel num_threads(threads)
        try {
            const StandardFloatMode mode;  // the threads are shared with the rest of the program
            const int self = omp_get_thread_num();
            for (int turn = 0; turn < threads; ++turn) {
                const int owner = (self + turn) % threads;
                const Index end = even_part(tasks, threads, owner).end;
                for (Index task = next_[owner].task++; task < end; task = next_[owner].task++)
                    body(task, scratch_[self]);
            }
        } catch (...) {
            // An exception that left the parallel region would abort the program.
#pragma omp critical
            failure = std::current_exception();
        }
        if (failure) std::rethrow_exception(failure);
    }

    /// Calls body(range) on pieces of `count` elements that each cost `cost`.
    template <class Body>
    void split(Index count, Index cost, Body body) {
        const Index parts = threads_for(count * cost);
        run(parts, count * cost,
            [&](Index part, Scratch& /*unused*/) { body(even_part(count, parts, part)); });
    }

    /// Calls body(range, scratch) on enough pieces of `count` elements for the threads to even out
    /// their loads. `work` is that of all the elements.
    template <class Body>
    void split_finely(Index count, Index work, Body body) {
        const Index parts = std::min(count, 16 * threads_for(work));
        run(parts, work,
            [&](Index part, Scratch& scratch) { body(even_part(count, parts, part), scratch); });
    }

private:
    struct alignas(64) Cursor {
        std::atomic<Index> task;
    };

    Index least_work_;
    std::vector<Scratch> scratch_;
    std::vector<Cursor> next_ = std::vector<Cursor>(scratch_.size());
};

/// The cost of moving one float through the caches, in multiply-adds.
constexpr Index stream_cost = 12;
/// The cost of one product in bfloat16.
constexpr Index slab_cost = 5;

}  // namespace ganglion
