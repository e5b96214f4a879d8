#pragma once

#include <mpi.h>

#include <atomic>
#include <functional>
#include <span>
#include <string>
#include <thread>
#include <vector>

namespace ganglion {

/// Ends a launch that has stalled, with one message that says where and for whom. A rank that has
/// waited too long calls the roll: those that wait too will answer, and the rest are the cause.
class Sentry {
public:
    /// Collective.
    explicit Sentry(MPI_Comm everyone);
    Sentry(const Sentry&) = delete;
    Sentry& operator=(const Sentry&) = delete;
    ~Sentry();

    /// In seconds; 0 is none.
    double limit() const { return limit_; }
    void set_limit(double seconds);

    /// Returns when the requests can be completed without blocking, or at once if there is no
    /// limit. peer_of(i) is a rank of `group`; a collective has none.
    void await(std::span<MPI_Request> requests, MPI_Comm group,
               const std::function<int(std::size_t)>& peer_of = {});

private:
    /// The lowest rank that has called the roll since the last time, or else the rank count.
    int answer_roll_calls() const;
    /// False if a lower rank is calling it too.
    bool call_roll(std::vector<int>& absent) const;
    std::string awaited_ranks(std::span<MPI_Request> requests, MPI_Comm group,
                              const std::function<int(std::size_t)>& peer_of) const;
    [[noreturn]] void give_up(const std::string& awaited, const std::vector<int>& absent);
    /// For what await() cannot see: a call into HDF5, or a file system that hangs on every rank.
    void keep_watch(const std::stop_token& stop) const;

    MPI_Comm roll_ = MPI_COMM_NULL;
    int rank_ = 0;
    int size_ = 1;
    double limit_ = 0;
    std::atomic<std::uint64_t> waits_ = 0;
    std::atomic<bool> reported_ = false;
    std::jthread watchdog_;
};

}  // namespace ganglion
