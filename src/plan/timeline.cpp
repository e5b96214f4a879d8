#include "plan/timeline.hpp"

namespace ganglion {
namespace {

std::vector<Transit> transits_of(const Program& program, Peers peers,
                                 const std::vector<Message>& messages) {
    std::vector<Transit> transits;
    for (const auto& [peer, data] : messages) {
        if (const Index bytes = program.bytes_of(data.view()); bytes > 0)
            transits.push_back({program.rank_of(peers, peer), bytes});
    }
    return transits;
}

/// When a rank comes to the end of its first `count` events, if no peer is late.
double time_after(const Timeline& timeline, std::size_t count, const Cluster& cluster) {
    double clock = 0;
    std::vector<double> ends;  // of the lists
    for (const auto& [work_seconds, starts, list] : std::span(timeline.events).first(count)) {
        clock += work_seconds;
        if (starts) {
            ends.push_back(std::max(clock, ends.empty() ? 0 : ends.back()) +
                           timeline.lists[list].seconds);
        }
        if (!starts || !cluster.has_gpus) clock = std::max(clock, ends[list]);
    }
    return clock;
}

}  // namespace

Timeline::Timeline(const Program& program, const Cluster& cluster) {
    const int rank = program.step.placement.rank_of(program.step.coordinates);
    std::map<std::size_t, std::size_t> under_way;  // their places among the lists, by number
    for (const Instruction& instruction : program.instructions) {
        const double seconds = cluster.seconds(work_of(program, instruction));
        last_work_seconds += seconds;
        work_seconds += seconds;
        if (const auto* start = instruction.as<StartMessages>()) {
            List list{transits_of(program, start->peers, start->sends),
                      transits_of(program, start->peers, start->receives)};
            if (list.sends.empty() && list.receives.empty()) continue;
            list.seconds = cluster.seconds(rank, list.sends, list.receives);
            under_way[start->number] = lists.size();
            events.push_back({std::exchange(last_work_seconds, 0), true, lists.size()});
            lists.push_back(std::move(list));
        } else if (const auto* finish = instruction.as<FinishMessages>()) {
            if (const auto found = under_way.extract(finish->number))
                events.push_back({std::exchange(last_work_seconds, 0), false, found.mapped()});
        }
        if (instruction.origin.phase >= Phase::totals) continue;
        pass_events = events.size();
        last_pass_seconds = last_work_seconds;
    }
}

Estimate estimate_step(const PlannedLaunch& launch, const Cluster& cluster) {
    const int stages = launch.placement.stages.ranks();
    double work = 0;
    double all_stages = 0;
    double slowest_stage = 0;
    double ending = 0;  // the sums and the update, which wait for the last pass
    for (int stage = 0; stage < stages; ++stage) {
        const Timeline timeline(
            *compile_step(launch.step(launch.placement.rank_of({.stage = stage}))), cluster);
        const double passes =
            time_after(timeline, timeline.pass_events, cluster) + timeline.last_pass_seconds;
        const double whole =
            time_after(timeline, timeline.events.size(), cluster) + timeline.last_work_seconds;
        work += timeline.work_seconds;
        all_stages += passes;
        slowest_stage = std::max(slowest_stage, passes);
        ending = std::max(ending, whole - passes);
    }
    // The first microbatch goes through every stage, and the others follow at the slowest one's
    // pace.
    const double passes = slowest_stage + (all_stages - slowest_stage) /
                                              static_cast<double>(launch.step(0).microbatches());
    const double seconds = passes + ending;
    return {{seconds, std::max(0.0, 1 - work / stages / seconds)},
            std::max(0.0, passes - all_stages / stages) / seconds};
}

}  // namespace ganglion
