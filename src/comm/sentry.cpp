#include "comm/sentry.hpp"

#include <cmath>
#include <condition_variable>
#include <cstdio>
#include <mutex>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "base/clock.hpp"
#include "base/text.hpp"
#include "comm/activity.hpp"

// No call here is checked: they run when the launch is already in trouble, and if one fails the
// watchdog still ends it.

namespace ganglion {
namespace {

enum Tag { question, answer };

constexpr int failed_status = 3;

double roll_call_seconds(int ranks) { return 1.5 + ranks * 1e-3; }

bool is_done(MPI_Request request) {
    int done = 0;
    return MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE) != MPI_SUCCESS || done != 0;
}

void notify(MPI_Comm roll, int peer, Tag tag) {
    MPI_Request request = MPI_REQUEST_NULL;
    if (MPI_Isend(nullptr, 0, MPI_BYTE, peer, tag, roll, &request) == MPI_SUCCESS)
        MPI_Request_free(&request);
}

/// The sender of a waiting note, or -1.
int take_note(MPI_Comm roll, Tag tag) {
    int found = 0;
    MPI_Status status;
    MPI_Iprobe(MPI_ANY_SOURCE, tag, roll, &found, &status);
    if (found == 0) return -1;
    MPI_Recv(nullptr, 0, MPI_BYTE, status.MPI_SOURCE, tag, roll, MPI_STATUS_IGNORE);
    return status.MPI_SOURCE;
}

}  // namespace

Sentry::Sentry(MPI_Comm everyone) {
    MPI_Comm_rank(everyone, &rank_);
    MPI_Comm_size(everyone, &size_);
    if (size_ > 1) MPI_Comm_dup(everyone, &roll_);
}

Sentry::~Sentry() {
    int finalized = 0;
    MPI_Finalized(&finalized);
    if (roll_ != MPI_COMM_NULL && finalized == 0) MPI_Comm_free(&roll_);
}

void Sentry::set_limit(double seconds) {
    watchdog_ = {};
    limit_ = seconds;
    if (limit_ > 0 && size_ > 1)
        watchdog_ = std::jthread([this](const std::stop_token& stop) { keep_watch(stop); });
}

void Sentry::await(std::span<MPI_Request> requests, MPI_Comm group,
                   const std::function<int(std::size_t)>& peer_of) {
    if (limit_ <= 0 || size_ == 1) return;
    const double start = now();
    // Higher ranks hold back a little, so that they do not all call the roll.
    double deadline = start + limit_ + 0.2 * std::log2(rank_ + 1.0);
    for (MPI_Request request : requests) {
        for (unsigned polls = 1; !is_done(request); ++polls) {
            if (polls % 16 != 0 || now() < start + 0.05) continue;
            if (answer_roll_calls() < size_)
                deadline = std::max(deadline, now() + 3 * roll_call_seconds(size_));
            if (now() < deadline) continue;
            std::vector<int> absent;
            if (call_roll(absent) && !is_done(request))
                give_up(awaited_ranks(requests, group, peer_of), absent);
            deadline = now() + 3 * roll_call_seconds(size_);
        }
    }
    waits_.fetch_add(1, std::memory_order_relaxed);
}

int Sentry::answer_roll_calls() const {
    int lowest = size_;
    for (int caller = 0; (caller = take_note(roll_, question)) >= 0;) {
        notify(roll_, caller, answer);
        lowest = std::min(lowest, caller);
    }
    return lowest;
}

bool Sentry::call_roll(std::vector<int>& absent) const {
    std::set<int> silent;
    while (take_note(roll_, answer) >= 0) continue;  // late ones, from an earlier call
    for (int peer = 0; peer < size_; ++peer) {
        if (peer == rank_) continue;
        silent.insert(peer);
        notify(roll_, peer, question);
    }
    for (const double end = now() + roll_call_seconds(size_); now() < end;) {
        if (answer_roll_calls() < rank_) return false;
        silent.erase(take_note(roll_, answer));
    }
    absent.assign(silent.begin(), silent.end());
    return true;
}

std::string Sentry::awaited_ranks(std::span<MPI_Request> requests, MPI_Comm group,
                                  const std::function<int(std::size_t)>& peer_of) const {
    if (!peer_of) return "all ranks to join it";
    std::array<MPI_Group, 2> groups{};
    MPI_Comm_group(group, groups.data());
    MPI_Comm_group(roll_, &groups[1]);
    std::set<int> peers;
    for (std::size_t i = 0; i < requests.size(); ++i) {
        const int within = peer_of(i);
        int overall = 0;
        MPI_Group_translate_ranks(groups[0], 1, &within, groups[1], &overall);
        if (!is_done(requests[i])) peers.insert(overall);
    }
    return format_ranks(std::vector(peers.begin(), peers.end()));
}

void Sentry::give_up(const std::string& awaited, const std::vector<int>& absent) {
    reported_ = true;
    fmt::print(stderr,
               "error on rank {}: stalled in {}, waiting for {} past run.stall_timeout ({}). {}\n",
               rank_, Activity::text(), awaited, format_seconds(limit_),
               absent.empty() ? "Every rank is waiting, so they have made different calls"
                              : "There is no answer from " + format_ranks(absent) +
                                    ": stuck, dead, cut off, or just that slow");
    std::fflush(nullptr);
    MPI_Abort(MPI_COMM_WORLD, failed_status);
    std::_Exit(failed_status);
}

void Sentry::keep_watch(const std::stop_token& stop) const {
    // Later than await() would act, whose message says more.
    const double patience = 1.25 * limit_ + 6 * roll_call_seconds(size_);
    std::mutex mutex;
    std::condition_variable_any never;
    std::unique_lock lock(mutex);
    std::uint64_t seen = waits_;
    for (double since = now(); now() < since + patience;) {
        never.wait_for(lock, stop, std::chrono::seconds(1), [] { return false; });
        if (stop.stop_requested()) return;
        if (const std::uint64_t waits = waits_; std::exchange(seen, waits) != waits) since = now();
    }
    if (!reported_) {
        fmt::print(stderr,
                   "error on rank {}: stalled in {}: it has not heard from any rank within "
                   "run.stall_timeout ({}), and is itself held up outside its messages\n",
                   rank_, Activity::text(), format_seconds(limit_));
    }
    std::_Exit(failed_status);
}

}  // namespace ganglion
