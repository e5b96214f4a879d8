#include <fmt/format.h>

#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/profile.hpp"

namespace ganglion::cli {

Outcome run_bench(const Context& context, const Arguments& arguments) {
    const Benchmark result =
        bench(context, job_of(context, arguments), arguments.seconds, arguments.profile);
    const auto bytes = [](Index count) { return format_bytes(static_cast<double>(count)); };
    const double pace = static_cast<double>(result.batch) / result.step_seconds;
    Json layers = Json::array();
    std::vector<std::vector<std::string>> rows{
        {"layer", "type", "forward", "backward", "communication", "sent"}};
    for (const LayerTimes& layer : result.layers) {
        rows.push_back({layer.name, layer.type, format_seconds(layer.forward_seconds),
                        format_seconds(layer.backward_seconds), format_seconds(layer.comm_seconds),
                        bytes(layer.bytes_sent)});
        layers.push_back({{"name", layer.name},
                          {"type", layer.type},
                          {"forward_seconds", layer.forward_seconds},
                          {"backward_seconds", layer.backward_seconds},
                          {"comm_seconds", layer.comm_seconds},
                          {"bytes_sent", layer.bytes_sent}});
    }
    Outcome outcome{fmt::format("{}\n{} a step (median of {}), {:.1f} samples/s\n"
                                "communication {:.1f}% and {} a step; peak memory {} a rank",
                                format_table(rows), format_seconds(result.step_seconds),
                                format_count(result.steps), pace, 100 * result.comm_fraction,
                                bytes(result.bytes_sent_per_step), bytes(result.peak_rank_bytes)),
                    {{"step_seconds", result.step_seconds},
                     {"mean_step_seconds", result.mean_step_seconds},
                     {"samples_per_second", pace},
                     {"comm_fraction", result.comm_fraction},
                     {"bytes_sent_per_step", result.bytes_sent_per_step},
                     {"peak_rank_bytes", result.peak_rank_bytes},
                     {"activation_bytes", result.activation_bytes},
                     {"steps", result.steps},
                     {"batch", result.batch},
                     {"weights", result.weights},
                     {"ranks", context.ranks()},
                     {"threads", result.threads},
                     {"target", result.target},
                     {"layers", layers}}};
    if (!arguments.profile) return outcome;
    const Outcome profile = describe_profile(result);
    outcome.text = profile.text + "\n" + outcome.text;
    outcome.json.update(profile.json);
    return outcome;
}

}  // namespace ganglion::cli
