// A discrete simulation of one step on all ranks, each with a stream of kernels and one of
// messages.

#include <deque>

#include <fmt/format.h>
#include <ganglion/error.hpp>
#include <ganglion/float_mode.hpp>

#include "job/validate.hpp"
#include "plan/timeline.hpp"

namespace ganglion {
namespace {

class Simulation {
public:
    explicit Simulation(std::span<const Timeline> timelines)
        : timelines_(timelines), ranks_(timelines.size()) {}

    StepTime run() {
        for (int rank = 0; rank < std::ssize(ranks_); ++rank) awake_.push_back(rank);
        for (; !awake_.empty(); awake_.pop_front()) advance(awake_.front());
        double seconds = 0;
        double work = 0;
        for (std::size_t rank = 0; rank < ranks_.size(); ++rank) {
            const Timeline& timeline = timelines_[rank];
            if (ranks_[rank].next_event < timeline.events.size()) {
                throw RunError(fmt::format("internal error: rank {} would wait for ever in list {}",
                                           rank, ranks_[rank].ends.size()));
            }
            seconds = std::max(seconds, ranks_[rank].clock + timeline.last_work_seconds);
            work += timeline.work_seconds;
        }
        return {seconds, std::max(0.0, 1 - work / static_cast<double>(ranks_.size()) / seconds)};
    }

private:
    struct Rank {
        double clock = 0;  ///< of the kernels' stream
        std::size_t next_event = 0;
        std::vector<double> starts;  ///< of the lists that have been started
        std::vector<double> ends;    ///< of those that have ended, so the next one is the current
        bool has_posted = false;     ///< the current list
        double posted_at = 0;
        double all_met_at = 0;
        std::size_t unmatched = 0;
    };
    /// The sizes of the messages from one rank to another that only one of the two has posted.
    struct Channel {
        std::deque<Index> sends;
        std::deque<Index> receives;
    };

    /// Takes a rank as far as it can go without its peers.
    void advance(int number) {
        Rank& rank = ranks_[number];
        const Timeline& timeline = timelines_[number];
        while (true) {
            for (; rank.next_event < timeline.events.size(); ++rank.next_event) {
                const auto& [work_seconds, starts, list] = timeline.events[rank.next_event];
                if (!starts && list >= rank.ends.size()) break;
                rank.clock = std::max(rank.clock + work_seconds, starts ? 0 : rank.ends[list]);
                if (starts) rank.starts.push_back(rank.clock);
            }
            const std::size_t current = rank.ends.size();
            if (current == rank.starts.size()) return;
            if (!std::exchange(rank.has_posted, true)) post(number, timeline.lists[current]);
            if (rank.unmatched > 0) return;
            rank.ends.push_back(rank.all_met_at + timeline.lists[current].seconds);
            rank.has_posted = false;
        }
    }

    void post(int number, const Timeline::List& list) {
        Rank& rank = ranks_[number];
        rank.all_met_at = rank.posted_at =
            std::max(rank.starts[rank.ends.size()], rank.ends.empty() ? 0 : rank.ends.back());
        rank.unmatched = list.sends.size() + list.receives.size();
        for (const auto& [peer, bytes] : list.sends) {
            channels_[{number, peer}].sends.push_back(bytes);
            match(number, peer);
        }
        for (const auto& [peer, bytes] : list.receives) {
            channels_[{peer, number}].receives.push_back(bytes);
            match(peer, number);
        }
    }

    void match(int sender, int receiver) {
        auto& [sends, receives] = channels_[{sender, receiver}];
        if (sends.empty() || receives.empty()) return;
        if (sends.front() != receives.front()) {
            throw RunError(fmt::format(
                "internal error: rank {} would send {} bytes to rank {}, which expects {}", sender,
                sends.front(), receiver, receives.front()));
        }
        sends.pop_front();
        receives.pop_front();
        const double time = std::max(ranks_[sender].posted_at, ranks_[receiver].posted_at);
        for (const int number : {sender, receiver}) {
            ranks_[number].all_met_at = std::max(ranks_[number].all_met_at, time);
            if (--ranks_[number].unmatched == 0) awake_.push_back(number);
        }
    }

    std::span<const Timeline> timelines_;
    std::vector<Rank> ranks_;
    std::map<std::pair<int, int>, Channel> channels_;  ///< by sender and receiver
    std::deque<int> awake_;                            ///< ranks that may be able to go on
};

}  // namespace

StepTime simulate(std::span<const Timeline> ranks) { return Simulation(ranks).run(); }

StepTime simulate_step(const Job& job, Index ranks, Index node_ranks) {
    const StandardFloatMode mode;
    if (job.run.backend != BackendKind::cuda)
        throw InputError("--simulate is for GPUs, and so needs --backend cuda");
    check_between("--ranks", ranks, 1, 4096);
    const PlannedLaunch launch(job, ranks);
    const Cluster cluster = Cluster::of(job, ranks, node_ranks);
    std::vector<Timeline> timelines;
    timelines.reserve(ranks);
    for (int rank = 0; rank < ranks; ++rank)
        timelines.emplace_back(*compile_step(launch.step(rank)), cluster);
    return simulate(timelines);
}

}  // namespace ganglion
