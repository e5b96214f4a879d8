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

std::string text_of(const LaunchPlan& plan, bool all) {
    std::vector<std::vector<std::string>> rows{{"rank", "memory", "multiply-adds", "traffic"}};
    std::vector<std::string> busy{"busy", "", "", ""};
    std::vector<std::string> grids{"grid", "", "", ""};
    for (const LayerPlan& layer : plan.layers) {
        grids.push_back(layer.grid.size() > 0
                            ? fmt::format("{} x {}", layer.grid.rows, layer.grid.columns)
                            : "-");
        rows[0].push_back(layer.unit == "neurons" ? layer.name : layer.name + " " + layer.unit);
        busy.push_back(fmt::format("{} of {}", layer.busy_ranks, plan.ranks / plan.replicas));
    }
    for (Index rank = 0; rank < plan.ranks; ++rank) {
        if (!all && plan.ranks > listed_in_text && rank == 3) {
            rows.emplace_back(rows[0].size()).front() = "...";
            rank = plan.ranks - 2;
        }
        const RankPlan& own = plan.each_rank[rank];
        rows.push_back({std::to_string(rank), bytes(own.bytes),
                        format_count(static_cast<Index>(own.multiply_adds)),
                        bytes(own.traffic_bytes)});
        for (std::size_t layer = 0; layer < plan.layers.size(); ++layer) {
            rows.back().push_back(range_text(own.neurons[layer]));
            if (plan.layers[layer].grid.columns > 1 && !own.inputs[layer].empty())
                rows.back().back() += " x " + range_text(own.inputs[layer]);
        }
    }
    rows.push_back(grids);
    rows.push_back(busy);
    return fmt::format(
        "{}{} at batch {}: {} sent a step, at most {} a rank, work {:.0f}% balanced\n{}\n{}\n",
        counted(plan.ranks, "rank"),
        plan.replicas > 1 ? fmt::format(" in {} replicas", plan.replicas) : "", plan.batch,
        bytes(plan.bytes_sent_per_step), bytes(plan.peak_rank_bytes), 100 * plan.balance,
        format_table(rows), plan.advice.empty() ? "" : plan.advice + "\n");
}

Json json_of(const LaunchPlan& plan, bool all) {
    Json json{{"ranks", plan.ranks},
              {"replicas", plan.replicas},
              {"batch", plan.batch},
              {"bytes_sent_per_step", plan.bytes_sent_per_step},
              {"peak_rank_bytes", plan.peak_rank_bytes},
              {"balance", plan.balance}};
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

Outcome describe_plans(const Job& job, const Arguments& arguments) {
    if (!arguments.out.empty() && arguments.rank_counts.size() > 1)
        throw InputError("--schedule takes one rank count");
    Outcome outcome;
    for (const Index ranks : arguments.rank_counts) {
        const LaunchPlan plan = plan_launch(job, ranks);
        if (arguments.json) outcome.json["plans"].push_back(json_of(plan, arguments.all_ranks));
        if (!arguments.json) outcome.text += text_of(plan, arguments.all_ranks);
        if (!arguments.out.empty()) write_schedule(job, ranks, arguments.out);
    }
    const std::vector<std::string> settings = busy_settings(job, arguments.rank_counts);
    outcome.json["settings"] = settings;
    if (job.data.synthetic == 0) outcome.text += "Memory leaves out the data.\n";
    outcome.text += settings.empty() ? "No setting would share the work better."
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
