// The search behind `plan --best`. It prices the real programs of the layouts that could win.

#include <cmath>
#include <map>
#include <utility>

#include <fmt/format.h>
#include <ganglion/error.hpp>
#include <ganglion/float_mode.hpp>

#include "base/text.hpp"
#include "job/names.hpp"
#include "job/validate.hpp"
#include "partition/microbatches.hpp"
#include "plan/timeline.hpp"

namespace ganglion {
namespace {

class LayoutSearch {
public:
    LayoutSearch(const Job& job, Index ranks, const LayoutLimits& limits)
        : job_(job),
          ranks_(ranks),
          limits_(limits),
          cluster_(Cluster::of(job, ranks, limits.node_ranks)),
          graph_(resolve(job.model, static_cast<int>(ranks))) {
        if (limits_.rank_bytes == 0) limits_.rank_bytes = cluster_.rank_bytes;
        job_.train = with_sample_grain(job.train, job.model);
        if (job.data.synthetic > 0)
            job_.train.batch = std::min(job.train.batch, job.data.synthetic);
        for (const GraphNode& layer : graph_.layers) {
            const double pass = layer.multiply_adds() * static_cast<double>(layer.columns()) /
                                cluster_.multiply_adds;
            sample_seconds_ += (layer.learns ? 2 : 1) * pass;
            if (layer.source() && graph_.layers[*layer.source()].needs_gradient)
                sample_seconds_ += pass;
        }
    }

    /// Prices the layouts in the order of a lower bound, until none that is left could be faster.
    std::vector<LayoutEstimate> run() {
        std::multimap<double, RunOptions> unpriced;
        for (const RunOptions& layout : candidates())
            unpriced.emplace(least_seconds(layout), layout);
        // Splits that come to the same placement take the same time, and so are listed once.
        std::map<double, LayoutEstimate> priced;
        std::vector<LayoutEstimate> best;
        while (std::ssize(best) < limits_.count && !(unpriced.empty() && priced.empty())) {
            const bool is_fastest =
                unpriced.empty() ||
                (!priced.empty() && priced.begin()->first <= unpriced.begin()->first);
            LayoutEstimate found = is_fastest
                                       ? priced.extract(priced.begin()).mapped()
                                       : estimate(unpriced.extract(unpriced.begin()).mapped());
            if (is_fastest && limits_.rank_bytes > 0) find_peak_memory(found);
            if (!fits(found)) {
                least_bytes_ = std::min(least_bytes_, found.rank_bytes);
                if (!std::exchange(found.run.recompute, true))
                    unpriced.emplace(found.seconds, found.run);
            } else if (is_fastest) {
                found.settings = settings_of(found.run);
                best.push_back(std::move(found));
            } else {
                priced.emplace(found.seconds, found);
            }
        }
        if (!best.empty()) return best;
        throw InputError(fmt::format(
            "no layout on {} fits in {} a rank; the least that one needs is about {}",
            counted(ranks_, "rank"), format_bytes(static_cast<double>(limits_.rank_bytes)),
            format_bytes(static_cast<double>(least_bytes_))));
    }

private:
    Index stage_ranks(const RunOptions& run) const { return ranks_ / run.replicas / run.stages; }

    Index size_in(const RunOptions& run) const {
        return microbatch_size(graph_, run.microbatch, run.stages,
                               largest_share(job_.train, run.replicas), job_.train.sample_grain);
    }
    double microbatches(const RunOptions& run) const {
        return static_cast<double>(
            divide_up(largest_share(job_.train, run.replicas), size_in(run)));
    }

    /// The time of the products alone, if they were shared out perfectly.
    double least_seconds(const RunOptions& run) const {
        const auto stages = static_cast<double>(run.stages);
        return sample_seconds_ * static_cast<double>(largest_share(job_.train, run.replicas)) /
               static_cast<double>(stage_ranks(run)) / stages *
               (1 + (stages - 1) / microbatches(run));
    }

    std::vector<RunOptions> candidates() const {
        std::vector<RunOptions> list;
        RunOptions run = job_.run;
        run.recompute = false;
        for (const Index replicas : divisors(ranks_)) {
            run.replicas = replicas;
            for (const Index stages : divisors(ranks_ / replicas)) {
                run.stages = stages;
                if (stages <= std::ssize(graph_.layers)) add_microbatches(run, list);
            }
        }
        return list;
    }

    /// Tries ever smaller microbatches, down to one leaf or to 256 microbatches for each stage.
    void add_microbatches(RunOptions run, std::vector<RunOptions>& list) const {
        for (run.microbatch = largest_share(job_.train, run.replicas);;
             run.microbatch = size_in(run)) {
            add_splits(run, list);
            const Index size = run.microbatch--;
            if (run.microbatch == 0 || size_in(run) >= size ||
                microbatches(run) > 256.0 * static_cast<double>(run.stages))
                return;
            try {
                check_microbatch(graph_, run, job_.train);
            } catch (const SettingError&) {
                return;  // the step would have too many passes
            }
        }
    }

    void add_splits(RunOptions run, std::vector<RunOptions>& list) const {
        const auto any_layer = [&](bool SplitHints::*flag) {
            return stage_ranks(run) > 1 &&
                   std::any_of(graph_.layers.begin(), graph_.layers.end(),
                               [&](const GraphNode& layer) { return layer.split.*flag; });
        };
        if (any_layer(&SplitHints::can_split_inputs)) run.dense_split = DenseSplit::automatic;
        if (!any_layer(&SplitHints::can_split_rows)) return list.push_back(run);
        for (const ConvSplit split : {ConvSplit::automatic, ConvSplit::rows, ConvSplit::filters}) {
            run.conv_split = split;
            list.push_back(run);
        }
    }

    const PlannedLaunch& launch_of(const RunOptions& run) {
        job_.run = run;
        PlannedLaunch& launch =
            launches_.try_emplace({stage_ranks(run), run.conv_split}, job_, ranks_).first->second;
        launch.rearrange(run);
        return launch;
    }

    LayoutEstimate estimate(const RunOptions& run) {
        const PlannedLaunch& launch = launch_of(run);
        const auto [time, bubble] = estimate_step(launch, cluster_);
        LayoutEstimate found{
            .run = run, .seconds = time.seconds, .bubble = bubble, .waiting = time.waiting};
        for (int stage = 0; stage < run.stages; ++stage) {
            const RankPlan plan = plan_rank(launch, launch.placement.rank_of({.stage = stage}));
            found.rank_bytes = std::max(found.rank_bytes, plan.bytes);
            found.traffic_bytes = std::max(found.traffic_bytes, plan.traffic_bytes);
        }
        return found;
    }

    /// estimate() looks only at each stage's first rank. This looks at every rank of a replica.
    void find_peak_memory(LayoutEstimate& found) {
        const PlannedLaunch& launch = launch_of(found.run);
        for (int rank = 0; rank < launch.placement.rank_of({.replica = 1}) && fits(found); ++rank)
            found.rank_bytes = std::max(found.rank_bytes, plan_rank(launch, rank).bytes);
    }

    bool fits(const LayoutEstimate& found) const {
        return limits_.rank_bytes == 0 || found.rank_bytes <= limits_.rank_bytes;
    }

    std::vector<std::string> settings_of(const RunOptions& run) const {
        std::vector<std::string> list{fmt::format("run.replicas={}", run.replicas),
                                      fmt::format("run.stages={}", run.stages),
                                      fmt::format("run.microbatch={}", run.microbatch),
                                      fmt::format("run.recompute={}", run.recompute)};
        if (graph_.dense_split(run.dense_split) != graph_.dense_split(given_.dense_split))
            list.push_back(
                fmt::format("run.dense_split={}", name_of(graph_.dense_split(run.dense_split))));
        if (run.conv_split != given_.conv_split)
            list.push_back(fmt::format("run.conv_split={}", name_of(run.conv_split)));
        return list;
    }

    Job job_;
    RunOptions given_ = job_.run;
    Index ranks_;
    LayoutLimits limits_;
    Cluster cluster_;
    Graph graph_;
    double sample_seconds_ = 0;  ///< of one sample's products on one rank
    /// Placing the layers is the slow part, and depends only on these two.
    std::map<std::pair<Index, ConvSplit>, PlannedLaunch> launches_;
    Index least_bytes_ = std::numeric_limits<Index>::max();
};

}  // namespace

std::vector<LayoutEstimate> best_layouts(const Job& job, Index ranks, const LayoutLimits& limits) {
    const StandardFloatMode mode;
    check_between("--ranks", ranks, 1, Index{1} << 22);
    check_between("--count", limits.count, 1, size_limit);
    validate(job.train);
    return LayoutSearch(job, ranks, limits).run();
}

}  // namespace ganglion
