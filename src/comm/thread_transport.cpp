// Ranks as threads of one process. A send copies its bytes into the receiver's mailbox, and a
// collective call reads the other ranks' arguments where they lie.

#include <condition_variable>
#include <cstring>
#include <map>
#include <mutex>
#include <numeric>
#include <thread>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "comm/activity.hpp"
#include "comm/transport.hpp"

namespace ganglion {
namespace {

/// What all ranks of one launch share. Its mutex guards every group too.
struct ThreadLaunch {
    explicit ThreadLaunch(int ranks) : wakeups(ranks), timeouts(ranks) {}

    std::mutex mutex;
    std::vector<std::condition_variable> wakeups;
    std::vector<double> timeouts;
    std::exception_ptr failure;
};

struct ThreadGroup {
    /// The sender, the receiver, the tag, and the message's number among those that share these.
    using Address = std::tuple<int, int, int, std::uint64_t>;

    std::vector<int> members;  ///< their ranks in the launch
    std::vector<const void*> arguments = std::vector<const void*>(members.size());
    std::uint64_t arrivals = 0;  ///< at all barriers so far
    std::map<Address, std::vector<std::byte>> mail{};
};

class ThreadTransport final : public Transport {
public:
    ThreadTransport(std::shared_ptr<ThreadLaunch> launch, std::shared_ptr<ThreadGroup> group,
                    int rank)
        : launch_(std::move(launch)), group_(std::move(group)), rank_(rank) {}

    int rank() const override { return rank_; }
    int size() const override { return static_cast<int>(group_->members.size()); }

    std::unique_ptr<Transport> split(int colour) override {
        std::vector<int> peers;
        meet(&colour, [&](int peer, const int* its) {
            if (*its == colour) peers.push_back(peer);
        });
        // Each rank makes a group, and all take the one of their lowest peer.
        std::vector<int> members(peers.size());
        for (std::size_t i = 0; i < peers.size(); ++i) members[i] = group_->members[peers[i]];
        const auto made = std::make_shared<ThreadGroup>(ThreadGroup{std::move(members)});
        std::shared_ptr<ThreadGroup> taken;
        meet(&made, [&](int peer, const auto* its) {
            if (peer == peers[0]) taken = *its;
        });
        const auto place = std::find(peers.begin(), peers.end(), rank_) - peers.begin();
        return std::make_unique<ThreadTransport>(launch_, taken, static_cast<int>(place));
    }

    std::unique_ptr<Transport> split_by_node() override { return split(0); }

    Index max(Index value) override {
        Index most = value;
        meet(&value, [&](int, const Index* its) { most = std::max(most, *its); });
        return most;
    }

    void sum(std::span<std::uint64_t> values) override {
        std::vector<std::uint64_t> sums(values.size());
        meet(values.data(), [&](int, const std::uint64_t* its) {
            for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += its[i];
        });
        std::copy(sums.begin(), sums.end(), values.begin());
    }

    void broadcast(std::span<std::byte> bytes, int root) override {
        meet(bytes.data(), [&](int peer, const std::byte* its) {
            if (peer == root && rank_ != root) std::copy_n(its, bytes.size(), bytes.begin());
        });
    }

    void all_gather(const void* own, int bytes, void* all) override {
        meet(own, [&](int peer, const void* its) {
            std::memcpy(static_cast<char*>(all) + Index{peer} * bytes, its, bytes);
        });
    }

    void all_to_all(std::span<const Index> sent, std::span<Index> arrived) override {
        meet(sent.data(), [&](int peer, const Index* its) { arrived[peer] = its[rank_]; });
    }

    void start(detail::Request& request) override {
        request.handle = started_[{request.is_send, request.peer, request.tag}]++;
        if (!request.is_send) return;
        std::vector<std::byte> copy(request.bytes.begin(), request.bytes.end());
        const std::lock_guard lock(launch_->mutex);
        group_->mail[{rank_, request.peer, request.tag, request.handle}] = std::move(copy);
        launch_->wakeups[group_->members.at(request.peer)].notify_one();
    }

    void wait(std::span<detail::Request> requests) override {
        for (detail::Request& request : requests) {
            if (request.is_send) continue;
            const ThreadGroup::Address address{request.peer, rank_, request.tag, request.handle};
            std::unique_lock lock(launch_->mutex);
            wait_until(lock, [&] { return group_->mail.contains(address); });
            const std::vector<std::byte> bytes = std::move(group_->mail.extract(address).mapped());
            lock.unlock();
            request.arrived = bytes.size() > request.bytes.size() ? -1 : std::ssize(bytes);
            if (request.arrived > 0) std::copy(bytes.begin(), bytes.end(), request.bytes.begin());
        }
    }

    void set_timeout(double seconds) override { launch_->timeouts[launch_rank()] = seconds; }
    double timeout() const override { return launch_->timeouts[launch_rank()]; }

private:
    int launch_rank() const { return group_->members[rank_]; }

    template <class Ready>
    void wait_until(std::unique_lock<std::mutex>& lock, Ready ready) {
        constexpr double no_limit = 1e9;
        launch_->wakeups[launch_rank()].wait_for(
            lock, std::chrono::duration<double>(timeout() > 0 ? timeout() : no_limit),
            [&] { return ready() || launch_->failure; });
        if (ready()) return;
        throw RunError(launch_->failure
                           ? "another rank has failed"
                           : fmt::format("rank {} stalled in {}", launch_rank(), Activity::text()));
    }

    void barrier() {
        std::unique_lock lock(launch_->mutex);
        const std::uint64_t everyone = ++barriers_ * size();
        if (++group_->arrivals == everyone) {
            for (const int member : group_->members) launch_->wakeups[member].notify_one();
        }
        wait_until(lock, [&] { return group_->arrivals >= everyone; });
    }

    /// Calls read(rank, its argument) for each rank, while they all keep their arguments unchanged.
    template <class Argument, class Read>
    void meet(const Argument* own, Read read) {
        group_->arguments[rank_] = own;
        barrier();
        for (int peer = 0; peer < size(); ++peer)
            read(peer, static_cast<const Argument*>(group_->arguments[peer]));
        barrier();
    }

    std::shared_ptr<ThreadLaunch> launch_;
    std::shared_ptr<ThreadGroup> group_;
    int rank_;
    std::uint64_t barriers_ = 0;
    std::map<std::tuple<bool, int, int>, std::uint64_t> started_;  ///< by direction, peer and tag
};

}  // namespace

std::unique_ptr<Transport> one_rank_transport() {
    return std::make_unique<ThreadTransport>(std::make_shared<ThreadLaunch>(1),
                                             std::make_shared<ThreadGroup>(ThreadGroup{{0}}), 0);
}

void run_on_threads(int ranks, const std::function<void(Context&)>& body) {
    std::vector<int> members(ranks);
    std::iota(members.begin(), members.end(), 0);
    const auto launch = std::make_shared<ThreadLaunch>(ranks);
    const auto group = std::make_shared<ThreadGroup>(ThreadGroup{members});
    const auto run_rank = [&](int rank) {
        try {
            Context context(std::make_unique<ThreadTransport>(launch, group, rank));
            body(context);
        } catch (...) {
            const std::lock_guard lock(launch->mutex);
            if (!launch->failure) launch->failure = std::current_exception();
            for (std::condition_variable& wakeup : launch->wakeups) wakeup.notify_one();
        }
    };
    std::vector<std::jthread> threads;
    threads.reserve(ranks);
    for (const int rank : members) threads.emplace_back(run_rank, rank);
    threads.clear();
    if (launch->failure) std::rethrow_exception(launch->failure);
}

}  // namespace ganglion
