#include <thread>

#include <fmt/format.h>

#include "base/digest.hpp"
#include "base/text.hpp"
#include "cli/scores.hpp"
#include "comm/stall_limit.hpp"
#include "job/names.hpp"
#include "output/progress.hpp"
#include "train/job_setup.hpp"
#include "train/stopping.hpp"

namespace ganglion::cli {
namespace {

/// A run looks for signals between its steps, and reading large data can take minutes. If that is
/// still going on a few seconds after a signal, this ends the process, which has written nothing.
Data read_unless_stopped(const Context& context, const Job& job) {
    const std::jthread watcher([](const std::stop_token& is_read) {
        constexpr std::chrono::milliseconds tick(10);
        for (int ticks_left = 200; !is_read.stop_requested(); std::this_thread::sleep_for(tick)) {
            if (!stop_is_requested() || --ticks_left > 0) continue;
            std::fputs("Stopped by a signal while reading the data; nothing was written\n", stderr);
            std::_Exit(resume_me);
        }
    });
    return prepare_job(context, job);
}

void add_best_step(Outcome& outcome, const BestStep& best, Monitor monitor) {
    outcome.text += fmt::format("\nbest step {}, with validation {} {:#.6g}", best.step,
                                name_of(monitor), best.score);
    if (!best.checkpoint.empty()) outcome.text += ": " + best.checkpoint.string();
    outcome.json["best_step"] = best.step;
    outcome.json["best_score"] = best.score;
    outcome.json["best_checkpoint"] = best.checkpoint.string();
    if (!best.test) return;
    outcome.text += fmt::format("\nbest step {}: {}", best.step, format_score(*best.test));
    add_scores(outcome.json, "best_test_", *best.test);
}

}  // namespace

Outcome run_train(const Context& context, const Arguments& arguments) {
    Job job = job_of(context, arguments);
    Path& folder = job.fit.output.dir;
    if (!arguments.out.empty()) folder = arguments.out;
    if (folder.empty()) folder = "runs" / Path(arguments.file).stem();
    job.fit.resume = arguments.resume;
    job.fit.from = arguments.from;
    job.fit.stop_at = arguments.stop_at;
    const StallLimit limit(context.communicator(), job.run);
    const Data data = read_unless_stopped(context, job);
    return describe(train_on(context, job, data), job.train.monitor);
}

Outcome describe(const FitResult& result, Monitor monitor) {
    using namespace std::string_literals;
    Outcome outcome{counted(result.steps, "step"),
                    {{"finished", result.finished},
                     {"steps", result.steps},
                     {"loss", or_null(result.loss)},
                     {"digest", format_digest(result.digest)},
                     {"checkpoint", result.checkpoint.string()}},
                    result.finished ? done : resume_me};
    if (!result.finished) outcome.json["stopped_by"] = result.stopped_by;
    if (result.loss) outcome.text += fmt::format(", last loss {:#.6g}", *result.loss);
    if (result.best) add_best_step(outcome, *result.best, monitor);
    const std::string label = !result.best      ? ""
                              : result.finished ? fmt::format("last step {}: ", result.steps)
                                                : "latest ";
    for (const auto& [data, score] :
         {std::pair{"validation"s, result.validation}, std::pair{"test"s, result.test}}) {
        if (!score) continue;
        outcome.text += "\n" + label + format_score(*score, data);
        add_scores(outcome.json, data + "_", *score);
    }
    if (!result.checkpoint.empty()) outcome.text += "\ncheckpoint " + result.checkpoint.string();
    outcome.text += "\ndigest " + format_digest(result.digest);
    return outcome;
}

}  // namespace ganglion::cli
