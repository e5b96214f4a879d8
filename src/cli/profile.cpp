#include "cli/profile.hpp"

#include <map>

#include <fmt/format.h>

#include "base/text.hpp"

namespace ganglion::cli {
namespace {

/// Some instructions' time, and the least that the machine's limits would allow them.
struct Pace {
    Index count = 0;
    double seconds = 0;
    double fma_seconds = 0;     ///< of those that the rate of multiply-adds binds
    double memory_seconds = 0;  ///< of the others

    void add(const InstructionTime& each, const std::optional<MachineLimits>& limits) {
        ++count;
        seconds += each.seconds;
        if (!limits) return;
        const double fma = each.multiply_adds / limits->multiply_adds;
        const double memory =
            each.bytes_read / limits->bytes_read + each.bytes_written / limits->bytes_written;
        (fma > memory ? fma_seconds : memory_seconds) += std::max(fma, memory);
    }

    bool has_limit() const { return fma_seconds + memory_seconds > 0 && seconds > 0; }
    const char* limit() const { return fma_seconds > memory_seconds ? "FMA" : "memory"; }
    double share() const { return (fma_seconds + memory_seconds) / seconds; }

    std::vector<std::string> row(std::string first, std::string second, double step) const {
        return {std::move(first), std::move(second), format_seconds(seconds),
                fmt::format("{:.1f}%", 100 * seconds / step),
                has_limit() ? fmt::format("{:.0f}% of {}", 100 * share(), limit()) : ""};
    }
};

std::string limits_text(const MachineLimits& limits) {
    return fmt::format("limits of a rank: {:.1f} GFLOP/s, {:.1f} GB/s read, {:.1f} GB/s written\n",
                       2e-9 * limits.multiply_adds, 1e-9 * limits.bytes_read,
                       1e-9 * limits.bytes_written);
}

}  // namespace

Outcome describe_profile(const Benchmark& result) {
    Pace step;
    std::map<std::string, Pace> by_name;
    for (const InstructionTime& each : result.instructions) {
        step.add(each, result.limits);
        by_name[each.name].add(each, result.limits);
    }
    Json json{{"instructions", Json::array()}};
    std::vector<std::vector<std::string>> lines{{"part", "instruction", "time", "share", "pace"}};
    for (const InstructionTime& each : result.instructions) {
        Pace pace;
        pace.add(each, result.limits);
        lines.push_back(pace.row(each.part, each.name + " " + each.details, step.seconds));
        json["instructions"].push_back(
            {{"part", each.part},
             {"name", each.name},
             {"details", each.details},
             {"seconds", each.seconds},
             {"multiply_adds", each.multiply_adds},
             {"bytes_read", each.bytes_read},
             {"bytes_written", each.bytes_written},
             {"limit", pace.has_limit() ? Json(pace.limit()) : Json()},
             {"share_of_limit", pace.has_limit() ? Json(pace.share()) : Json()}});
    }
    std::vector<std::pair<std::string, Pace>> sorted(by_name.begin(), by_name.end());
    std::stable_sort(sorted.begin(), sorted.end(), [](const auto& a, const auto& b) {
        return a.second.seconds > b.second.seconds;
    });
    sorted.emplace_back("all", step);
    std::vector<std::vector<std::string>> totals{{"instruction", "calls", "time", "share", "pace"}};
    for (const auto& [name, pace] : sorted)
        totals.push_back(pace.row(name, format_count(pace.count), step.seconds));
    std::string text = format_table(lines) + "\n\n" + format_table(totals) + "\n";
    if (result.limits) {
        text += limits_text(*result.limits);
        json["limits"] = {{"multiply_adds", result.limits->multiply_adds},
                          {"bytes_read", result.limits->bytes_read},
                          {"bytes_written", result.limits->bytes_written}};
    }
    return {text, json};
}

}  // namespace ganglion::cli
