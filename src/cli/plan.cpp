#include <numeric>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"
#include "cli/commands.hpp"

namespace ganglion::cli {
namespace {

/// Without --all, text has the ends of a longer list than this, and JSON has none of it.
constexpr Index listed_in_text = 8;
constexpr Index listed_in_json = 1025;

std::string bytes(Index count) { return format_bytes(static_cast<double>(count)); }

std::string range_text(Range run) {
    return run.empty() ? "-" : fmt::format("{}-{}", run.begin, run.end - 1);
}

Json ranges_json(const std::vector<Range>& runs) {
    Json list = Json::array();
    for (const Range run : runs) list.push_back(Json::array({run.begin, run.end}));
    return list;
}

using Table = std::vector<std::vector<std::string>>;

/// The ranks to show. -1 stands for those that are left out.
std::vector<Index> listed_ranks(Index ranks, bool all) {
    if (!all && ranks > listed_in_text) return {0, 1, 2, -1, ranks - 2, ranks - 1};
    std::vector<Index> list(ranks);
    std::iota(list.begin(), list.end(), 0);
    return list;
}

Table rank_table(const LaunchPlan& plan, const std::vector<Index>& ranks) {
    Table rows{{"rank", "memory", "multiply-adds", "traffic"}};
    for (const Index rank : ranks) {
        if (rank < 0) {
            rows.push_back({"...", "", "", ""});
            continue;
        }
        const RankPlan& own = plan.each_rank[rank];
        rows.push_back({std::to_string(rank), bytes(own.bytes),
                        format_count(static_cast<Index>(own.multiply_adds)),
                        bytes(own.traffic_bytes)});
    }
    return rows;
}

/// A row for each layer, with the part that each rank computes.
Table layer_table(const LaunchPlan& plan, const std::vector<Index>& ranks) {
    Table rows{{"layer", "split by", "grid", "busy"}};
    for (const Index rank : ranks)
        rows[0].push_back(rank < 0 ? "..." : fmt::format("rank {}", rank));
    for (std::size_t i = 0; i < plan.layers.size(); ++i) {
        const auto& [name, unit, busy, grid] = plan.layers[i];
        rows.push_back({name, unit,
                        grid.size() > 0 ? fmt::format("{} x {}", grid.rows, grid.columns) : "-",
                        fmt::format("{} of {}", busy,
                                    plan.ranks / plan.replicas / std::ssize(plan.stage_starts))});
        for (const Index rank : ranks) {
            std::string& cell = rows.back().emplace_back();
            if (rank < 0) continue;
            const RankPlan& own = plan.each_rank[rank];
            cell = range_text(own.neurons[i]);
            if (grid.columns > 1 && !own.inputs[i].empty())
                cell += " x " + range_text(own.inputs[i]);
        }
    }
    return rows;
}

std::string layout_text(const LaunchPlan& plan) {
    std::string text = plan.replicas > 1 ? fmt::format(" in {} replicas", plan.replicas) : "";
    if (plan.stage_starts.size() > 1)
        text += fmt::format(" {} {} stages", text.empty() ? "in" : "of", plan.stage_starts.size());
    text += fmt::format(" at batch {}", plan.batch);
    if (plan.microbatch * plan.replicas < plan.batch)
        text += fmt::format(", {} at a time", plan.microbatch);
    return text;
}

std::string time_text(const LaunchPlan& plan, bool is_simulated) {
    if (!plan.time) return "";
    return fmt::format(
        "{} on nodes of H100s: a step takes {:.3g} s, and a GPU waits for messages for {:.1f}% of "
        "it\n",
        is_simulated ? "Simulated" : "Estimated", plan.time->seconds, 100 * plan.time->waiting);
}

std::string text_of(const LaunchPlan& plan, bool all, bool is_simulated) {
    const std::vector<Index> ranks = listed_ranks(plan.ranks, all);
    return fmt::format(
        "{}{}: {} sent a step, at most {} a rank, work {:.0f}% "
        "balanced\n{}{}\n\n{}\n{}\n",
        counted(plan.ranks, "rank"), layout_text(plan), bytes(plan.bytes_sent_per_step),
        bytes(plan.peak_rank_bytes), 100 * plan.balance, time_text(plan, is_simulated),
        format_table(rank_table(plan, ranks)), format_table(layer_table(plan, ranks)),
        plan.advice.empty() ? "" : plan.advice + "\n");
}

Json json_of(const LaunchPlan& plan, bool all, bool is_simulated) {
    Json json{{"ranks", plan.ranks},
              {"replicas", plan.replicas},
              {"stage_starts", plan.stage_starts},
              {"batch", plan.batch},
              {"microbatch", plan.microbatch},
              {"bytes_sent_per_step", plan.bytes_sent_per_step},
              {"peak_rank_bytes", plan.peak_rank_bytes},
              {"balance", plan.balance}};
    if (plan.time) {
        json["time"] = {{"seconds", plan.time->seconds},
                        {"waiting", plan.time->waiting},
                        {"simulated", is_simulated}};
    }
    if (!plan.advice.empty()) json["advice"] = plan.advice;
    for (const LayerPlan& layer : plan.layers) {
        json["layers"].push_back(
            {{"name", layer.name}, {"unit", layer.unit}, {"busy_ranks", layer.busy_ranks}});
        if (layer.grid.size() > 0)
            json["layers"].back()["grid"] = {layer.grid.rows, layer.grid.columns};
    }
    if (!all && plan.ranks > listed_in_json) return json;
    for (const RankPlan& own : plan.each_rank) {
        json["each_rank"].push_back({{"neurons", ranges_json(own.neurons)},
                                     {"inputs", ranges_json(own.inputs)},
                                     {"bytes", own.bytes},
                                     {"multiply_adds", own.multiply_adds},
                                     {"traffic_bytes", own.traffic_bytes}});
    }
    return json;
}

Outcome describe_best(Job job, const Arguments& arguments) {
    const Index ranks = arguments.rank_counts.front();
    const std::vector<LayoutEstimate> layouts = best_layouts(job, ranks, arguments.limits);
    Outcome outcome;
    Table rows{{"replicas", "stages", "ranks a stage", "microbatch", "recompute", "step", "waiting",
                "bubble", "memory", "traffic"}};
    for (const auto& [run, settings, seconds, bubble, rank_bytes, traffic_bytes, waiting] :
         layouts) {
        rows.push_back({std::to_string(run.replicas), std::to_string(run.stages),
                        std::to_string(ranks / run.replicas / run.stages),
                        std::to_string(run.microbatch), run.recompute ? "yes" : "no",
                        fmt::format("{:.3g} s", seconds), fmt::format("{:.0f}%", 100 * waiting),
                        fmt::format("{:.0f}%", 100 * bubble), bytes(rank_bytes),
                        bytes(traffic_bytes)});
        outcome.json["layouts"].push_back({{"settings", settings},
                                           {"seconds", seconds},
                                           {"waiting", waiting},
                                           {"bubble", bubble},
                                           {"rank_bytes", rank_bytes},
                                           {"traffic_bytes", traffic_bytes}});
    }
    outcome.json["settings"] = layouts.front().settings;
    outcome.text = fmt::format(
        "The fastest layouts on {}, by estimate{}. Memory and traffic are the most on a "
        "rank{}.\n{}\n\n"
        "These give the first, and change no bit:",
        counted(ranks, "rank"), job.run.backend == BackendKind::cuda ? " for nodes of H100s" : "",
        job.data.synthetic == 0 ? ", without the data" : "", format_table(rows));
    for (const std::string& setting : layouts.front().settings)
        outcome.text += "\n  --set " + setting;
    job.run = layouts.front().run;
    if (!arguments.out.empty()) write_schedule(job, ranks, arguments.out);
    return outcome;
}

Outcome describe_program(const Job& job, const Arguments& arguments) {
    const Index ranks = arguments.rank_counts.front();
    Outcome outcome;
    outcome.text = program_text(job, ranks, arguments.rank);
    outcome.text.pop_back();
    outcome.json["instructions"] = outcome.text;
    if (!arguments.out.empty()) write_schedule(job, ranks, arguments.out);
    return outcome;
}

Outcome describe_plans(const Job& job, const Arguments& arguments) {
    const char* single = arguments.best           ? "--best"
                         : arguments.instructions ? "--instructions"
                         : arguments.out.empty()  ? nullptr
                                                  : "--schedule";
    if (single != nullptr && arguments.rank_counts.size() > 1)
        throw InputError(fmt::format("{} takes one rank count", single));
    if (arguments.best) return describe_best(job, arguments);
    if (arguments.instructions) return describe_program(job, arguments);
    Outcome outcome;
    for (const Index ranks : arguments.rank_counts) {
        const Index node_ranks = arguments.limits.node_ranks;
        std::optional<StepTime> simulated;
        if (arguments.simulate) simulated = simulate_step(job, ranks, node_ranks);
        LaunchPlan plan = plan_launch(job, ranks, node_ranks);
        if (simulated) plan.time = simulated;
        if (arguments.json) {
            outcome.json["plans"].push_back(json_of(plan, arguments.all_ranks, arguments.simulate));
        } else {
            outcome.text += text_of(plan, arguments.all_ranks, arguments.simulate);
        }
        if (!arguments.out.empty()) write_schedule(job, ranks, arguments.out);
    }
    const std::vector<std::string> settings = busy_settings(job, arguments.rank_counts);
    outcome.json["settings"] = settings;
    if (job.data.synthetic == 0) outcome.text += "Memory leaves out the data.\n";
    outcome.text += settings.empty() ? "No setting would keep more ranks busy."
                                     : "These would keep the ranks busy. Those outside [run] "
                                       "change the bits, and blocks the model:";
    for (const std::string& setting : settings) outcome.text += "\n  --set " + setting;
    return outcome;
}

}  // namespace

Outcome run_plan(const Context& context, const Arguments& arguments) {
    const Job job = job_of(context, arguments);
    Outcome outcome;
    context.communicator().on_first_rank([&] { outcome = describe_plans(job, arguments); });
    return outcome;
}

}  // namespace ganglion::cli
