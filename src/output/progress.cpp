#include "output/progress.hpp"

#include <cmath>
#include <numeric>

#include <fmt/format.h>

#include <utility>
#include "base/text.hpp"

namespace ganglion {

Progress::Progress(const Plan& plan, Index step, double time)
    : plan_(plan), first_step_(step), last_step_(step), start_(time), last_time_(time) {}

Index Progress::samples_in(Index steps) const {
    return steps / steps_per_epoch() * plan_.samples + steps % steps_per_epoch() * plan_.batch;
}

bool Progress::is_due(double time) const {
    return time - last_time_ >= std::clamp((time - start_) / 5, 2.0, 60.0);
}

std::optional<std::string> Progress::next_line(std::span<const float> losses, double time,
                                               const std::string& score, Measures measures) {
    const auto real = [](Index count) { return static_cast<double>(count); };
    const Index step = std::ssize(losses);
    if (step == last_step_ && score.empty()) return {};
    const std::string total = std::to_string(plan_.steps);
    std::string line = fmt::format("step {:>{}}/{}", step, total.size(), total);
    if (step > 0) {
        const Index window = std::clamp<Index>(step / 20, 1, 20);
        line +=
            fmt::format("  epoch {}  loss {:#.6g}", divide_up(step, steps_per_epoch()),
                        std::accumulate(losses.end() - window, losses.end(), 0.0) / real(window));
    }
    if (!std::isnan(measures.gradient_norm))
        line += fmt::format("  grad norm {:#.4g}", measures.gradient_norm);
    if (step > last_step_) {
        const Index done = measures.tokens > 0
                               ? measures.tokens - std::exchange(last_tokens_, measures.tokens)
                               : samples_in(step) - samples_in(last_step_);
        const double pace = real(done) / (time - last_time_);
        line +=
            fmt::format("  {} {}/s",
                        pace < 100 ? fmt::format("{:.1f}", pace) : format_count(std::llround(pace)),
                        measures.tokens > 0 ? "tokens" : "samples");
        const double left = (time - start_) / real(step - first_step_) * real(plan_.steps - step);
        if (step < plan_.steps) line += fmt::format("  {} left", format_seconds(left));
    }
    last_step_ = step;
    last_time_ = time;
    return score.empty() ? line : line + "  " + score;
}

std::string format_score(const Score& score, std::string_view data) {
    std::string text = fmt::format("{} loss {:#.6g}", data, score.loss);
    for (const Score& output : score.outputs) text += "; " + format_score(output, output.name);
    if (!score.outputs.empty()) return text;
    if (score.perplexity) text += fmt::format(", perplexity {:#.6g}", *score.perplexity);
    if (score.accuracy) {
        // One more wrong answer must change the last digit.
        const int decimals = std::max(
            2, static_cast<int>(std::to_string(std::max<Index>(score.count - 1, 0)).size()) - 2);
        text += fmt::format(", accuracy {:.{}f}%", 100 * *score.accuracy, decimals);
    }
    for (const auto& [name, value] : {std::pair{"F1", score.macro_f1},
                                      {"IoU", score.mean_iou},
                                      {"MAE", score.mae},
                                      {"RMSE", score.rmse},
                                      {"R2", score.r2}}) {
        if (value) text += fmt::format(", {} {:#.6g}", name, *value);
    }
    return text;
}

}  // namespace ganglion
