#include "train/progress.hpp"

#include <numeric>

#include <fmt/format.h>

#include "base/clock.hpp"
#include "base/text.hpp"

namespace ganglion {

Progress::Progress(const Context& context, const History& history, Index total, Index batch,
                   Index samples)
    : context_(context),
      history_(history),
      total_(total),
      batch_(batch),
      samples_(samples),
      first_step_(history.steps()),
      last_step_(first_step_),
      start_(now()),
      last_time_(start_) {}

Index Progress::samples_in(Index steps) const {
    const Index per_epoch = divide_up(samples_, batch_);
    return steps / per_epoch * samples_ + steps % per_epoch * batch_;
}

void Progress::tick() {
    const double time = now();
    if (time - last_time_ >= std::clamp((time - start_) / 5, 2.0, 60.0)) report();
}

void Progress::report(const std::optional<Score>& test) {
    const Index step = history_.steps();
    const double time = now();
    const std::string total = std::to_string(total_);
    std::string line = fmt::format("step {:>{}}/{}", step, total.size(), total);
    if (step > last_step_) {
        const auto real = [](Index count) { return static_cast<double>(count); };
        const double loss =
            std::accumulate(history_.loss.begin() + last_step_, history_.loss.end(), 0.0);
        const double pace = real(samples_in(step) - samples_in(last_step_)) / (time - last_time_);
        line += fmt::format(
            "  epoch {}  loss {:#.4g}  {} samples/s", divide_up(step, divide_up(samples_, batch_)),
            loss / real(step - last_step_),
            pace < 100 ? fmt::format("{:.1f}", pace) : format_count(std::llround(pace)));
        const double left = (time - start_) / real(step - first_step_) * real(total_ - step);
        if (step < total_) line += fmt::format("  {} left", format_seconds(left));
    } else if (!test) {
        return;
    }
    context_.say(test ? line + "  " + format_score(*test) : line);
    last_step_ = step;
    last_time_ = time;
}

std::string format_score(const Score& score) {
    return fmt::format("test loss {:#.4g}", score.loss) +
           (score.accuracy ? fmt::format(", accuracy {:.2f}%", 100 * *score.accuracy) : "");
}

}  // namespace ganglion
