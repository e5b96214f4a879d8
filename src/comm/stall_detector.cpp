#include "comm/stall_detector.hpp"

#include <cmath>
#include <condition_variable>
#include <cstdio>
#include <mutex>
#include <set>
#include <utility>

#include <fmt/format.h>
#include <boost/mpi/group.hpp>
#include <ganglion/error.hpp>

#include "base/clock.hpp"
#include "base/text.hpp"

namespace ganglion {
namespace {

enum Tag { ping, answer };

constexpr int failed_status = 3;

double ping_seconds(int ranks) { return 1.5 + ranks * 1e-3; }

/// Seconds in which this process was running. A batch system may suspend every rank for hours, so
/// a gap between two readings counts for no more than `longest_gap`.
class RunningClock {
public:
    explicit RunningClock(double longest_gap) : longest_gap_(longest_gap) {}

    double read() {
        const double before = std::exchange(last_, now());
        return elapsed_ += std::min(last_ - before, longest_gap_);
    }

private:
    double longest_gap_;
    double last_ = now();
    double elapsed_ = 0;
};

/// A rank that is polling reads the clock many times in this long, unless it is not running.
constexpr double polling_gap = 0.25;

bool is_done(MPI_Request request) {
    int done = 0;
    return MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE) != MPI_SUCCESS || done != 0;
}

/// A failure is ignored: a peer that cannot be reached is then reported as silent. Boost.MPI cannot
/// send without keeping the request.
void notify(const mpi::communicator& pings, int peer, Tag tag) {
    MPI_Request request = MPI_REQUEST_NULL;
    if (MPI_Isend(nullptr, 0, MPI_BYTE, peer, tag, pings, &request) == MPI_SUCCESS)
        MPI_Request_free(&request);
}

/// Receives a message of this kind if one has arrived, and returns its sender, or else -1.
int take_message(const mpi::communicator& pings, Tag tag) {
    const auto found = pings.iprobe(mpi::any_source, tag);
    return found ? pings.recv(found->source(), tag).source() : -1;
}

std::string no_answer_from(const std::vector<int>& silent) {
    return "There is no answer from " + format_ranks(silent) +
           ": stuck, dead, cut off, or just that slow";
}

}  // namespace

StallDetector::StallDetector(const mpi::communicator& everyone)
    : pings_(everyone, mpi::comm_duplicate), rank_(everyone.rank()), size_(everyone.size()) {}

void StallDetector::set_limit(double seconds) {
    watchdog_ = {};
    limit_ = seconds;
    if (limit_ <= 0 || size_ == 1) return;
    watchdog_ = std::jthread([this, &activity = Activity::record()](const std::stop_token& stop) {
        watch(stop, activity);
    });
}

template <class IsDone>
std::optional<std::vector<int>> StallDetector::poll(IsDone is_done, double limit) {
    RunningClock clock(polling_gap);
    // Higher ranks hold back a little, so that they do not all ping.
    double deadline = limit + 0.2 * std::log2(rank_ + 1.0);
    for (unsigned polls = 1; !is_done(); ++polls) {
        if (polls % 16 != 0 || clock.read() < 0.05) continue;
        for (const auto& check : checks_) {
            if (const auto alive = check.lock()) (*alive)();
        }
        if (answer_pings() < size_)
            deadline = std::max(deadline, clock.read() + 3 * ping_seconds(size_));
        if (clock.read() < deadline) continue;
        std::vector<int> silent;
        if (ping_all(silent) && !is_done()) return silent;
        deadline = clock.read() + 3 * ping_seconds(size_);
    }
    waits_.fetch_add(1, std::memory_order_relaxed);
    return {};
}

template <class IsDone, class Awaited>
void StallDetector::wait_until(IsDone is_done, Awaited awaited) {
    try {
        if (const auto silent = poll(is_done, limit_ > 0 ? limit_ : HUGE_VAL))
            report_stall(awaited(), *silent);
    } catch (const RunError& error) {
        if (size_ == 1) throw;
        report_failure(error.what());
    }
}

void StallDetector::await(std::span<MPI_Request> requests, const mpi::communicator& group,
                          const std::function<int(std::size_t)>& peer_of) {
    std::erase_if(checks_, [](const auto& check) { return check.expired(); });
    if ((limit_ <= 0 && checks_.empty()) || size_ == 1) return;
    auto next = requests.begin();
    const auto are_done = [&] {
        return (next = std::find_if_not(next, requests.end(), is_done)) == requests.end();
    };
    wait_until(are_done, [&] { return awaited_ranks(requests, group, peer_of); });
}

void StallDetector::await(const std::function<bool()>& is_done, const char* awaited) {
    const auto is_done_or_yields = [&] {
        if (is_done()) return true;
        std::this_thread::yield();  // NCCL's own threads may share this core
        return false;
    };
    wait_until(is_done_or_yields, [awaited] { return awaited; });
}

int StallDetector::answer_pings() const {
    int lowest = size_;
    for (int caller = 0; (caller = take_message(pings_, ping)) >= 0;) {
        notify(pings_, caller, answer);
        lowest = std::min(lowest, caller);
    }
    return lowest;
}

bool StallDetector::ping_all(std::vector<int>& silent_ranks) const {
    std::set<int> silent;
    while (take_message(pings_, answer) >= 0) continue;  // late answers to an earlier ping
    for (int peer = 0; peer < size_; ++peer) {
        if (peer == rank_) continue;
        silent.insert(peer);
        notify(pings_, peer, ping);
    }
    for (RunningClock clock(polling_gap); clock.read() < ping_seconds(size_);) {
        if (answer_pings() < rank_) return false;
        silent.erase(take_message(pings_, answer));
    }
    silent_ranks.assign(silent.begin(), silent.end());
    return true;
}

std::string StallDetector::awaited_ranks(std::span<MPI_Request> requests,
                                         const mpi::communicator& group,
                                         const std::function<int(std::size_t)>& peer_of) const {
    if (!peer_of) return "all ranks to join it";
    std::vector<int> within;
    for (std::size_t i = 0; i < requests.size(); ++i) {
        if (!is_done(requests[i])) within.push_back(peer_of(i));
    }
    std::set<int> peers;
    group.group().translate_ranks(within.begin(), within.end(), pings_.group(),
                                  std::inserter(peers, peers.end()));
    return format_ranks(std::vector(peers.begin(), peers.end()));
}

void StallDetector::report_stall(const std::string& awaited, const std::vector<int>& silent) {
    end_launch(fmt::format("stalled in {}, waiting for {} past run.stall_timeout ({}). {}",
                           Activity::text(), awaited, format_seconds(limit_),
                           silent.empty() ? "Every rank is waiting, so they have made different "
                                            "calls, or a link between them is lost"
                                          : no_answer_from(silent)));
}

/// It counts as a stall whose limit has passed, so that only one rank reports it.
void StallDetector::report_failure(const std::string& cause) {
    checks_.clear();
    const std::vector<int> silent = poll([] { return false; }, 0).value_or(std::vector<int>());
    end_launch(fmt::format("{}, in {}{}", cause, Activity::text(),
                           silent.empty() ? "" : ". " + no_answer_from(silent)));
}

/// The end of the process also frees a GPU that is waiting for a peer.
void StallDetector::end_launch(const std::string& message) {
    reported_ = true;
    fmt::print(stderr, "error on rank {}: {}\n", rank_, printable(message));
    std::fflush(nullptr);
    MPI_Abort(MPI_COMM_WORLD, failed_status);
    std::_Exit(failed_status);
}

void StallDetector::watch(const std::stop_token& stop, const Activity::Record& activity) const {
    // It acts later than await() would, because the message of await() says more. Higher ranks
    // hold back, so that the launcher has usually ended them before they repeat the message.
    const double patience = 1.25 * limit_ + 6 * ping_seconds(size_) + 2 * std::log2(rank_ + 1.0);
    std::mutex mutex;
    std::condition_variable_any never;
    std::unique_lock lock(mutex);
    std::uint64_t seen = waits_;
    RunningClock clock(2);
    for (double since = 0; clock.read() < since + patience;) {
        never.wait_for(lock, stop, std::chrono::seconds(1), [] { return false; });
        if (stop.stop_requested()) return;
        if (const std::uint64_t waits = waits_; std::exchange(seen, waits) != waits)
            since = clock.read();
    }
    if (!reported_) {
        fmt::print(stderr,
                   "error on rank {}: stalled in {}: it has not heard from any rank within "
                   "run.stall_timeout ({}), and is itself held up outside its messages\n",
                   rank_, activity.text(), format_seconds(limit_));
    }
    std::_Exit(failed_status);
}

}  // namespace ganglion
