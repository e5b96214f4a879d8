#pragma once

#include <atomic>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include <boost/mpi/communicator.hpp>

#include "comm/activity.hpp"

namespace ganglion {

namespace mpi = boost::mpi;

/// Ends a launch that has stalled, with one message that says where, and which ranks are missing.
/// A rank that has waited too long pings all the others. Those that are waiting too will answer,
/// so those that do not are the cause.
class StallDetector {
public:
    /// Collective.
    explicit StallDetector(const mpi::communicator& everyone);

    /// In seconds; 0 is no limit.
    double limit() const { return limit_; }
    void set_limit(double seconds);

    /// Returns when the requests can be completed without blocking, or at once if there is no
    /// limit. peer_of(i) is the rank in `group` at the other end of request i; a collective has
    /// none.
    void await(std::span<MPI_Request> requests, const mpi::communicator& group,
               const std::function<int(std::size_t)>& peer_of = {});
    /// The same for work that MPI does not know of. An error that `is_done` throws is reported as a
    /// stall is, since it may strike many ranks at once and leave the others waiting.
    void await(const std::function<bool()>& is_done, const char* awaited);
    /// Long waits call it, and treat its errors in that way.
    void add_check(std::weak_ptr<const std::function<void()>> check) {
        checks_.push_back(std::move(check));
    }

private:
    /// Polls until `is_done`, or until the limit has passed. Returns the ranks that gave no answer
    /// in the second case.
    template <class IsDone>
    std::optional<std::vector<int>> poll(IsDone is_done, double limit);
    /// Polls under the limit, and ends the launch after a stall or an error.
    template <class IsDone, class Awaited>
    void wait_until(IsDone is_done, Awaited awaited);
    /// Returns the lowest rank whose ping it answered, or the rank count if there was none.
    int answer_pings() const;
    /// Lists the ranks that do not answer. Returns false if a lower rank is pinging too, since that
    /// one will report.
    bool ping_all(std::vector<int>& silent_ranks) const;
    std::string awaited_ranks(std::span<MPI_Request> requests, const mpi::communicator& group,
                              const std::function<int(std::size_t)>& peer_of) const;
    [[noreturn]] void report_stall(const std::string& awaited, const std::vector<int>& silent);
    [[noreturn]] void report_failure(const std::string& cause);
    [[noreturn]] void end_launch(const std::string& message);
    /// Runs on a thread of its own, for the stalls that await() cannot see: a call into HDF5, or a
    /// file system that hangs on every rank.
    void watch(const std::stop_token& stop, const Activity::Record& activity) const;

    mpi::communicator pings_;
    int rank_;
    int size_;
    double limit_ = 0;
    std::vector<std::weak_ptr<const std::function<void()>>> checks_;
    std::atomic<std::uint64_t> waits_ = 0;
    std::atomic<bool> reported_ = false;
    std::jthread watchdog_;
};

}  // namespace ganglion
